static int32_t least32(int32_t a, int32_t b) { return b < a ? b : a; }

static int32_t most32(int32_t a, int32_t b) { return b > a ? b : a; }

static int64_t least64(int64_t a, int64_t b) { return b < a ? b : a; }

static int64_t most64(int64_t a, int64_t b) { return b > a ? b : a; }

#if defined __thumb__ && !defined __thumb2__ && defined __GNUC__
/* A Cortex-M0 keeps only 32 bits of a product. Multiplying halves takes less time than its library does. */
__attribute__((noinline)) static int64_t product(int32_t a, int32_t b)
{
    const int32_t a_high = a >> 16, a_low = a & 0xFFFF, b_high = b >> 16, b_low = b & 0xFFFF;
    const int32_t first = a_high * b_low + (int32_t)((uint32_t)a_low * (uint32_t)b_low >> 16);
    const int32_t second = a_low * b_high + (first & 0xFFFF);
    const int32_t upper = a_high * b_high + (first >> 16) + (second >> 16);
    return (int64_t)((uint64_t)(uint32_t)upper << 32 | (uint32_t)a * (uint32_t)b);
}
#else
static int64_t product(int32_t a, int32_t b) { return (int64_t)a * b; }
#endif

/* The product, shifted down by 31 bits. */
static int64_t scaled(int64_t a, int32_t b)
{
    return product((int32_t)(a >> 31), b) + (product((int32_t)(a & INT32_MAX), b) >> 31);
}
