int counter = 7;

double total(const double *x, int n, double limit = __builtin_inf()) {
    double sum = 0;
    for (int i = 0; i < n && sum < limit; i++)
        sum += x[i];
    return sum;
}

int first(const int *x) {
    return *x + counter;
}

void fail() {
    throw "no luck";
}

template <class T> T twice(T x) {
    return x + x;
}
