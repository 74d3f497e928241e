// Loops of single system calls, for the benchmark.

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 20000, RECORDS = 100000, FILES_PER_FOLDER = 100 };

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static int order(const void *a, const void *b) {
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

// Prints a percentile of the time of an open, or else of a write to a pipe, in microseconds.
static int time_calls(int opens, int percentile) {
    static long times[ROUNDS];
    int ends[2];
    char byte = 0;
    if (pipe(ends)) return 1;
    for (int round = 0; round < ROUNDS; round++) {
        long start = now();
        long result = opens ? open("/usr/include/stdio.h", O_RDONLY) : write(ends[1], &byte, 1);
        times[round] = now() - start;
        if (result < 0 || (opens ? close((int)result) : read(ends[0], &byte, 1)) < 0) return 1;
    }
    qsort(times, ROUNDS, sizeof *times, order);
    printf("%.2f\n", (double)times[ROUNDS * percentile / 100] / 1e3);
    return 0;
}

static int make_records(void) {
    int file = open("records", O_WRONLY | O_CREAT, 0600);
    for (int round = 0; round < RECORDS; round++)
        if (pwrite(file, "x", 1, 0) != 1) return 1;
    return 0;
}

static int make_files(long count) {
    char name[64];
    for (long number = 0; number < count; number++) {
        snprintf(name, sizeof name, "%ld", number / FILES_PER_FOLDER);
        if (number % FILES_PER_FOLDER == 0 && mkdir(name, 0700)) return 1;
        int length = snprintf(name, sizeof name, "%ld/%ld", number / FILES_PER_FOLDER, number);
        int file = open(name, O_WRONLY | O_CREAT, 0600);
        if (write(file, name, (size_t)length) != length || close(file)) return 1;
    }
    return 0;
}

static int read_one(long number) {
    (void)number;
    return close(open("/usr/include/stdio.h", O_RDONLY));
}

// What an archiver does for each file.
static int unpack_one(long number) {
    char name[64];
    if (number == 0 && mkdir("made", 0700)) return 1;
    snprintf(name, sizeof name, "made/%ld", number);
    int file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    return write(file, "text\n", 5) != 5 || fchmod(file, 0644) || futimens(file, NULL) || close(file);
}

static int spawn_one(long number) {
    (void)number;
    char *const words[] = {"/usr/bin/true", NULL};
    pid_t child;
    return posix_spawn(&child, words[0], NULL, NULL, words, words + 1) || waitpid(child, NULL, 0) < 0;
}

static int repeat(int (*action)(long), long count) {
    for (long number = 0; number < count; number++)
        if (action(number)) return 1;
    return 0;
}

int main(int count, char **words) {
    if (count == 3) {
        long times = strtol(words[2], NULL, 10);
        if (!strcmp(words[1], "read")) return repeat(read_one, times);
        if (!strcmp(words[1], "unpack")) return repeat(unpack_one, times);
        if (!strcmp(words[1], "spawn")) return repeat(spawn_one, times);
        return make_files(times);
    }
    if (count != 2) return 2;
    if (!strcmp(words[1], "records")) return make_records();
    return !strcmp(words[1], "open") ? time_calls(1, 95) : time_calls(0, 50);
}
