pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf libdw)

set(sources ${CMAKE_CURRENT_SOURCE_DIR}/fixtures)
set(built ${CMAKE_CURRENT_BINARY_DIR}/fixtures)
file(MAKE_DIRECTORY ${built})
set(fixtures)

# fixture(NAME SOURCE STEP COMPILER FLAG... [NEEDS TOOL...]). The compilers and flags are the point,
# so the project's own are not used. Tests skip a fixture whose tools are missing.
function(fixture name source step compiler)
  cmake_parse_arguments(ARG "" "" "NEEDS" ${ARGN})
  foreach(tool ${compiler} ${ARG_NEEDS})
    find_program(FIXTURE_TOOL_${tool} ${tool})
    if(NOT FIXTURE_TOOL_${tool})
      return()
    endif()
  endforeach()
  add_custom_command(OUTPUT ${built}/${name} VERBATIM
    COMMAND sh ${sources}/build.sh ${built}/${name} ${step} ${compiler} -O2 -g -D_GNU_SOURCE -fPIE
            -Wl,--build-id ${ARG_UNPARSED_ARGUMENTS} ${sources}/mark.c ${sources}/${source}
    DEPENDS ${sources}/${source} ${sources}/mark.c ${sources}/mark.h ${sources}/build.sh)
  set(fixtures ${fixtures} ${built}/${name} PARENT_SCOPE)
endfunction()

fixture(gcc_pie sites.c keep gcc -pie)
fixture(gcc_fixed_dwarf4 sites.c keep gcc -no-pie -gdwarf-4 -gz=zlib-gnu)
fixture(gcc_lld sites.c keep gcc -pie -fuse-ld=lld -gdwarf64 NEEDS ld.lld)
fixture(gcc_lto sites.c keep gcc -pie -flto)
fixture(gcc_dropped sites.c keep gcc -pie -DWITH_DROPPED_CODE -ffunction-sections -Wl,--gc-sections)
fixture(clang_pie sites.c keep clang -pie -ffunction-sections)
fixture(clang_lld_fixed sites.c keep clang -no-pie -gdwarf-4 -fuse-ld=lld NEEDS ld.lld)
fixture(static sites.c strip_debug gcc -static)
fixture(stripped sites.c strip gcc -pie -fvisibility=default -rdynamic)
fixture(unindexed sites.c strip gcc -pie -fvisibility=default -rdynamic -Wl,--no-eh-frame-hdr)
fixture(split sites.c split gcc -pie)
fixture(split_no_id sites.c split gcc -pie -Wl,--build-id=none)
fixture(mini sites.c mini gcc -pie NEEDS xz)
fixture(gcc_cxx classes.cc keep gcc -pie)
fixture(clang_cxx classes.cc keep clang -pie)
fixture(dwz_cxx classes.cc dwz gcc -pie NEEDS dwz)
fixture(ocaml_symbols ocaml_symbols.c keep gcc -pie)
fixture(fortran store.f90 keep gfortran -O0 -pie)

# C++ drivers would compile mark.c as C++ too.
set(cxx -pie -Wl,--no-as-needed -lstdc++)
fixture(gcc_lambdas lambdas.cc keep gcc ${cxx})
fixture(gcc_lto_lambdas lambdas.cc keep gcc ${cxx} -flto)
fixture(gcc_dwz5 lambdas.cc dwz5 gcc ${cxx} NEEDS dwz)
fixture(gcc_dwo lambdas.cc dwo gcc ${cxx})
fixture(gcc_dwp4 lambdas.cc dwp gcc ${cxx} -gdwarf-4 NEEDS dwp)
fixture(clang_lambdas lambdas.cc keep clang ${cxx})
fixture(clang_dwo4 lambdas.cc dwo clang ${cxx} -gdwarf-4)
fixture(clang_dwp lambdas.cc llvm-dwp clang ${cxx} NEEDS llvm-dwp)
execute_process(COMMAND objcopy --help OUTPUT_VARIABLE objcopy_help)
if(objcopy_help MATCHES zstd)
  fixture(gcc_zstd lambdas.cc zstd gcc ${cxx})
endif()

# rust_fixture(NAME SOURCE FLAG...)
function(rust_fixture name source)
  find_program(FIXTURE_TOOL_rustc rustc)
  if(NOT FIXTURE_TOOL_rustc)
    return()
  endif()
  add_custom_command(OUTPUT ${built}/${name} VERBATIM
    COMMAND gcc -O2 -D_GNU_SOURCE -fPIE -c ${sources}/mark.c -o ${built}/${name}.o
    COMMAND ${FIXTURE_TOOL_rustc} ${ARGN} -Clink-arg=${built}/${name}.o -Clink-arg=-lc
            -Clink-arg=-Wl,--build-id -o ${built}/${name} ${sources}/${source}
    DEPENDS ${sources}/${source} ${sources}/mark.c ${sources}/mark.h)
  set(fixtures ${fixtures} ${built}/${name} PARENT_SCOPE)
endfunction()

rust_fixture(rust_closures closures.rs -g)
rust_fixture(rust_closures_bare closures.rs -Cstrip=debuginfo)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  fixture(gcc_mold sites.c keep gcc -pie -fuse-ld=mold NEEDS ld.mold)
  fixture(gcc_ibt sites.c keep gcc -pie -fcf-protection -Wl,-z,ibtplt)
endif()
add_custom_target(symbols_fixtures DEPENDS ${fixtures})

# Only here so that clang-tidy finds their flags.
add_library(symbols_fixture_sources OBJECT EXCLUDE_FROM_ALL fixtures/mark.c fixtures/sites.c
            fixtures/classes.cc fixtures/lambdas.cc fixtures/ocaml_symbols.c)

add_library(symbols_support STATIC fixture.c)
target_link_libraries(symbols_support PUBLIC smolder_symbols PkgConfig::LIBELF test_support)
add_dependencies(symbols_support symbols_fixtures)

foreach(subject frames files cache damage names languages forms code)
  smolder_unit_test(symbols_${subject}_test SOURCES ${subject}_test.c LIBS symbols_support)
endforeach()
smolder_unit_test(symbols_paths_test SOURCES paths_test.c LIBS smolder_base)
smolder_unit_test(symbols_section_test SOURCES section_test.c LIBS symbols_support z zstd)
smolder_unit_test(symbols_disk_cache_test SOURCES disk_cache_test.c LIBS symbols_support
                  LABELS threads)
target_link_options(symbols_disk_cache_test PRIVATE
                    LINKER:--wrap=elf_file_read,--wrap=inflater_read,--wrap=fstatvfs)

add_library(symbols_held_lookups OBJECT held_lookups.c)
target_link_libraries(symbols_held_lookups PUBLIC symbols_support)
target_link_options(symbols_held_lookups INTERFACE LINKER:--wrap=module_resolve)
smolder_unit_test(symbols_workers_test SOURCES workers_test.c LIBS symbols_held_lookups
                  LABELS threads)

add_executable(symbols_bench symbols_bench.c)
target_link_libraries(symbols_bench PRIVATE smolder_symbols PkgConfig::LIBELF test_support)
