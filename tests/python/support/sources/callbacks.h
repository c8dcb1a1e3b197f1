typedef struct record {
    int id;
    double weight;
} record;
typedef double (*visitor)(const record *item, const char *name, float scale);
typedef struct table {
    int (*step)(int);
    int start;
} table;

#define HALF 0.5f
#define TINY (HALF * 1e-3)
#define THIRD ((double)1 / 3)
#define ROUNDED ((int)2.5)

extern int visits;
extern const int limits[3];
extern const char banner[];
extern const char *motto;
extern int (*hook)(int);
extern int never_defined;

double visit(visitor each, int count);
void set_hook(int (*function)(int));
int run_hook(int value);
int run_hook_on_a_thread(int value);
int run_table(const table *steps);
int by_value(int (*function)(record));
float *numbers(int count);
const float *middle(const float *values);
void numbers_free(void *numbers);
