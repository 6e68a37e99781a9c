/* Hand-written references: gradient descent on XOR, and the core's peak rate of multiply-adds. */
#include <math.h>
#include <string.h>

static double sigmoid(double z) { return 1 / (1 + exp(-z)); }

/* A 2-2-1 network; each neuron's two weights, then its bias. Returns the last step's loss. */
double xor_steps(const double *start, const double x[4][2], const double t[4], double lr, long steps) {
    double w[9], loss = 0;
    memcpy(w, start, sizeof w);
    while (steps--) {
        double g[9] = {0}, h[4][2], y[4];
        for (int r = 0; r < 4; r++)
            for (int j = 0; j < 2; j++)
                h[r][j] = sigmoid(w[3 * j] * x[r][0] + w[3 * j + 1] * x[r][1] + w[3 * j + 2]);
        for (int r = 0; r < 4; r++) y[r] = sigmoid(w[6] * h[r][0] + w[7] * h[r][1] + w[8]);
        loss = 0;
        for (int r = 0; r < 4; r++) {
            double error = y[r] - t[r], out = 2 * error * y[r] * (1 - y[r]);
            loss += error * error;
            g[8] += out;
            for (int j = 0; j < 2; j++) {
                double hidden = out * w[6 + j] * h[r][j] * (1 - h[r][j]);
                g[6 + j] += out * h[r][j];
                g[3 * j] += hidden * x[r][0];
                g[3 * j + 1] += hidden * x[r][1];
                g[3 * j + 2] += hidden;
            }
        }
        for (int i = 0; i < 9; i++) w[i] -= lr * g[i];
    }
    return loss;
}

#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX__)
#define LANES 4
#else
#define LANES 2
#endif
typedef double vector __attribute__((vector_size(8 * LANES)));
const long multiply_adds_per_round = 12 * LANES;

double multiply_add_rounds(double a, long rounds) {
    vector sums[12], factor = a + (vector){0}, total = {0};
    for (int i = 0; i < 12; i++) sums[i] = factor + (double)i;
    while (rounds--) {
#pragma GCC unroll 12
        for (int i = 0; i < 12; i++) sums[i] = sums[i] * factor + factor;
    }
    for (int i = 0; i < 12; i++) total += sums[i];
    return total[0];
}
