# cmake -DOUTPUT=page_text.c -P embed.cmake: inlines what page.html links to, as a C array.
set(folder ${CMAKE_CURRENT_LIST_DIR})
file(READ ${folder}/page.html page)
while(page MATCHES "<link rel=\"stylesheet\" href=\"([a-z]+\\.css)\">")
  file(READ ${folder}/${CMAKE_MATCH_1} style)
  string(REPLACE "${CMAKE_MATCH_0}" "<style>\n${style}</style>" page "${page}")
endwhile()
while(page MATCHES "<script src=\"([a-z]+\\.js)\"></script>")
  file(READ ${folder}/${CMAKE_MATCH_1} script)
  string(REPLACE "${CMAKE_MATCH_0}" "<script>\n${script}</script>" page "${page}")
endwhile()

string(HEX "${page}" bytes)
string(REGEX REPLACE "(................................)" "\\1\n" bytes "${bytes}")
string(REGEX REPLACE "([0-9a-f][0-9a-f])" "0x\\1," bytes "${bytes}")
file(WRITE ${OUTPUT} "#include \"agent/report/page_text.h\"\n\n"
                     "const unsigned char page_text[] = {\n${bytes}0};\n")
