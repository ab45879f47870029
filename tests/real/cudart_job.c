/* Asks the real CUDA runtime for memory, and fails as programs do. */
#include <stdio.h>

int cudaMalloc(void **address, size_t size);
const char *cudaGetErrorString(int error);

static int load_weights(void)
{
    void *weights;

    return cudaMalloc(&weights, 1 << 20);
}

int main(void)
{
    int result = load_weights();

    printf("error %d: %s\n", result, cudaGetErrorString(result));
    return result ? 3 : 0;
}
