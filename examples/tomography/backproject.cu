// Each pixel sums the filtered projections along the rays through it. The texture has a row for
// each angle, and interpolates between its detectors.
extern "C" __global__ void backproject(cudaTextureObject_t projections, const float2* directions,
                                       int angles, float* image, int side) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (column >= side || row >= side) return;
    float middle = side / 2.0f, x = column + 0.5f - middle, y = middle - row - 0.5f, sum = 0;
#pragma unroll 8
    for (int angle = 0; angle < angles; angle++) {
        float2 direction = directions[angle];
        sum += tex2D<float>(projections, middle + x * direction.x + y * direction.y, angle + 0.5f);
    }
    image[size_t(row) * side + column] = x * x + y * y < middle * middle ? sum : 0;
}
