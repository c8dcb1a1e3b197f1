static float remembered;
float total(const float *x, int n) {
    float sum = 0;
    while (n--)
        sum += x[n];
    return sum;
}
int positives(const float *x, float *y, int n) {
    int count = 0;
    for (int i = 0; i < n; i++)
        if (x[i] > 0)
            y[count++] = x[i];
    return count;
}
void weigh(const float *x, const float *by, const char *sign, float *y) {
    for (int i = 0; i < 2; i++)
        y[i] = (*sign == '-' ? -1.0F : 1.0F) * by[i] * x[i];
}
void carry(const float *x, float *y, int n) {
    for (int i = 0; i < n; i++)
        y[i] += x[i];
}
void remember(const float *x) {
    remembered = *x;
}
float recalled(void) {
    return remembered;
}
float *nowhere(float *y) {
    *y = 1;
    return 0;
}
void count(int *y, int n) {
    while (n--)
        y[n] = n;
}
void crash(const float *x, float *y, float *z) {
    *z = *x;
}
