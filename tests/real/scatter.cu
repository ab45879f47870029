__global__ void scatter(int *out, int stride)
{
    out[threadIdx.x * stride] = stride;
}
