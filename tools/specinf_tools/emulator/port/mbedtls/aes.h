// The calls that MicroPython's own `cryptolib` makes of Mbed TLS, which Debian's source package leaves out.
#include <stddef.h>
#include <stdint.h>

enum { MBEDTLS_AES_DECRYPT, MBEDTLS_AES_ENCRYPT };

typedef struct {
    int rounds;
    uint32_t round_keys[60];
} mbedtls_aes_context;

void mbedtls_aes_init(mbedtls_aes_context *aes);
void mbedtls_aes_setkey_enc(mbedtls_aes_context *aes, const uint8_t *key, unsigned bits);
#define mbedtls_aes_setkey_dec mbedtls_aes_setkey_enc
void mbedtls_aes_crypt_ecb(mbedtls_aes_context *aes, int mode, const uint8_t *input, uint8_t *output);
void mbedtls_aes_crypt_cbc(
    mbedtls_aes_context *aes, int mode, size_t count, uint8_t *chain, const uint8_t *input, uint8_t *output);
