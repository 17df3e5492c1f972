#include "tests/standin/certificate.h"

#include <gnutls/x509.h>
#include <time.h>

#include "tests/standin/standin.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

static void check(int result)
{
    require(result >= 0, "cannot make a certificate: %s", gnutls_strerror(result));
}

static void add_name(gnutls_x509_crt_t certificate, gnutls_x509_subject_alt_name_t kind,
                     const char *name, size_t size)
{
    check(gnutls_x509_crt_set_subject_alt_name(certificate, kind, name, size, GNUTLS_FSAN_APPEND));
}

struct certificate certificate_make(bool expired)
{
    const time_t day = 86400, start = time(NULL) - (expired ? 3 : 1) * day;
    gnutls_x509_privkey_t key;
    gnutls_x509_crt_t certificate;
    check(gnutls_x509_privkey_init(&key));
    check(gnutls_x509_privkey_generate(key, GNUTLS_PK_ECDSA,
                                       GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0));
    check(gnutls_x509_crt_init(&certificate));
    check(gnutls_x509_crt_set_version(certificate, 3));
    check(gnutls_x509_crt_set_serial(certificate, "\x01", 1));
    check(gnutls_x509_crt_set_dn(certificate, "CN=smolder stand-in", NULL));
    check(gnutls_x509_crt_set_activation_time(certificate, start));
    check(gnutls_x509_crt_set_expiration_time(certificate, start + 2 * day));
    check(gnutls_x509_crt_set_key(certificate, key));
    check(gnutls_x509_crt_set_ca_status(certificate, 1));
    add_name(certificate, GNUTLS_SAN_IPADDRESS, "\x7f\0\0\x01", 4);
    add_name(certificate, GNUTLS_SAN_DNSNAME, "localhost", strlen("localhost"));
    add_name(certificate, GNUTLS_SAN_DNSNAME, STANDIN_NAME, strlen(STANDIN_NAME));
    check(gnutls_x509_crt_sign2(certificate, certificate, key, GNUTLS_DIG_SHA256, 0));

    char pem[4096], key_pem[4096];
    size_t size = sizeof pem, key_size = sizeof key_pem;
    check(gnutls_x509_crt_export(certificate, GNUTLS_X509_FMT_PEM, pem, &size));
    check(gnutls_x509_privkey_export(key, GNUTLS_X509_FMT_PEM, key_pem, &key_size));
    gnutls_x509_crt_deinit(certificate);
    gnutls_x509_privkey_deinit(key);

    struct certificate made = {scratch_text("%s", pem), scratch_text("%s", key_pem),
                               scratch_text("%s/ca.pem", scratch_folder())};
    scratch_write(made.path, pem, strlen(pem));
    return made;
}
