// AES as FIPS 197 defines it. A word is a column, with its first row in the low byte.
// Encryption goes by table, as Mbed TLS does, so that it costs about what it would on a board.
#include <string.h>

#include "mbedtls/aes.h"

#define BLOCK 16
#define ROW(column, row) ((uint8_t)((column) >> 8 * (row)))

static uint8_t sbox[256], inverse_sbox[256];
static uint32_t mixed_sbox[256];

static inline uint32_t rotate(uint32_t column, int rows) {
    return column << 8 * rows | column >> (32 - 8 * rows);
}

// Multiplies each byte by x in GF(2^8).
static uint32_t doubled(uint32_t bytes) {
    return (bytes & 0x7F7F7F7F) << 1 ^ (bytes >> 7 & 0x01010101) * 0x1B;
}

static uint32_t mix(uint32_t column) {
    return doubled(column ^ rotate(column, 3)) ^ rotate(column, 1) ^ rotate(column, 2) ^ rotate(column, 3);
}

// Shifts the rows `step` columns apart and substitutes their bytes, to make one column.
static inline uint32_t substitute(const uint8_t *box, const uint32_t *state, int column, int step) {
    return box[ROW(state[column], 0)] | box[ROW(state[(column + step) & 3], 1)] << 8
           | box[ROW(state[(column + 2 * step) & 3], 2)] << 16
           | (uint32_t)box[ROW(state[(column + 3 * step) & 3], 3)] << 24;
}

void mbedtls_aes_init(mbedtls_aes_context *aes) {
    if (sbox[0]) {
        return;
    }
    uint8_t powers[255] = {1}; // of 3, which generates the field
    for (int exponent = 1; exponent < 255; exponent++) {
        powers[exponent] = powers[exponent - 1] ^ doubled(powers[exponent - 1]);
    }
    sbox[0] = 0x63;
    for (int exponent = 0; exponent < 255; exponent++) {
        uint32_t inverse = powers[(255 - exponent) % 255];
        uint32_t spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
        sbox[powers[exponent]] = spread ^ spread >> 8 ^ 0x63;
    }
    for (int byte = 0; byte < 256; byte++) {
        inverse_sbox[sbox[byte]] = byte;
        mixed_sbox[byte] = mix(sbox[byte]);
    }
}

void mbedtls_aes_setkey_enc(mbedtls_aes_context *aes, const uint8_t *key, unsigned bits) {
    int key_words = bits / 32;
    uint32_t *words = aes->round_keys, constant = 1;
    aes->rounds = key_words + 6;
    memcpy(words, key, bits / 8);
    for (int index = key_words; index < 4 * (aes->rounds + 1); index++) {
        uint32_t word = words[index - 1];
        if (index % 4 == 0) {
            word = substitute(sbox, &word, 0, 0);
        }
        if (index % key_words == 0) {
            word = rotate(word, 3) ^ constant;
            constant = doubled(constant);
        }
        words[index] = words[index - key_words] ^ word;
    }
}

static inline __attribute__((always_inline)) uint32_t round_column(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
    return mixed_sbox[ROW(a, 0)] ^ rotate(mixed_sbox[ROW(b, 1)], 1) ^ rotate(mixed_sbox[ROW(c, 2)], 2)
           ^ rotate(mixed_sbox[ROW(d, 3)], 3);
}

static void encrypt(const mbedtls_aes_context *aes, uint32_t *state) {
    const uint32_t *key = aes->round_keys;
    uint32_t a = state[0] ^ key[0], b = state[1] ^ key[1], c = state[2] ^ key[2], d = state[3] ^ key[3];
    for (key += 4; key < aes->round_keys + 4 * aes->rounds; key += 4) {
        uint32_t first = round_column(a, b, c, d), second = round_column(b, c, d, a);
        uint32_t third = round_column(c, d, a, b), fourth = round_column(d, a, b, c);
        a = first ^ key[0], b = second ^ key[1], c = third ^ key[2], d = fourth ^ key[3];
    }
    uint32_t last[] = {a, b, c, d};
    for (int column = 0; column < 4; column++) {
        state[column] = substitute(sbox, last, column, 1) ^ key[column];
    }
}

static void decrypt(const mbedtls_aes_context *aes, uint32_t *state) {
    for (int round = aes->rounds; round > 0; round--) {
        uint32_t before[4];
        for (int column = 0; column < 4; column++) {
            uint32_t word = state[column] ^ aes->round_keys[4 * round + column];
            before[column] = round < aes->rounds ? mix(mix(mix(word))) : word; // mixing four times changes nothing
        }
        for (int column = 0; column < 4; column++) {
            state[column] = substitute(inverse_sbox, before, column, 3) ^ (round == 1 ? aes->round_keys[column] : 0);
        }
    }
}

void mbedtls_aes_crypt_ecb(mbedtls_aes_context *aes, int mode, const uint8_t *input, uint8_t *output) {
    uint32_t state[4];
    memcpy(state, input, BLOCK);
    (mode == MBEDTLS_AES_ENCRYPT ? encrypt : decrypt)(aes, state);
    memcpy(output, state, BLOCK);
}

static void exclusive_or(uint8_t *block, const uint8_t *other) {
    for (int index = 0; index < BLOCK; index++) {
        block[index] ^= other[index];
    }
}

void mbedtls_aes_crypt_cbc(
    mbedtls_aes_context *aes, int mode, size_t count, uint8_t *chain, const uint8_t *input, uint8_t *output) {
    for (size_t start = 0; start < count; start += BLOCK) {
        uint8_t block[BLOCK];
        if (mode == MBEDTLS_AES_ENCRYPT) {
            exclusive_or(chain, input + start);
            mbedtls_aes_crypt_ecb(aes, mode, chain, block);
            memcpy(chain, block, BLOCK);
        } else {
            mbedtls_aes_crypt_ecb(aes, mode, input + start, block);
            exclusive_or(block, chain);
            memcpy(chain, input + start, BLOCK);
        }
        memcpy(output + start, block, BLOCK);
    }
}
