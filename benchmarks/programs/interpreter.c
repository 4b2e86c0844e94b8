/* A stack machine that adds up the lengths of Collatz sequences. Its argument is the number of
   rounds. Like most interpreters, it spends its time in a few short blocks and one indirect jump. */
#include <stdio.h>
#include <stdlib.h>

enum { PUSH, LOAD, STORE, ADD, SUB, MUL, AND, SHIFT, LESS, JUMP, JUMP_IF_ZERO, HALT };
enum { ROUNDS, NUMBER, STEPS };

static const int collatz[] = {
    /*  0 */ PUSH, 27, STORE, NUMBER,
    /*  4 */ PUSH, 1, LOAD, NUMBER, LESS, JUMP_IF_ZERO, 46,
    /* 11 */ LOAD, STEPS, PUSH, 1, ADD, STORE, STEPS,
    /* 18 */ LOAD, NUMBER, LOAD, NUMBER, PUSH, 1, AND, JUMP_IF_ZERO, 39,
    /* 27 */ PUSH, 3, MUL, PUSH, 1, ADD, STORE, NUMBER, JUMP, 4, HALT, HALT,
    /* 39 */ PUSH, 1, SHIFT, STORE, NUMBER, JUMP, 4,
    /* 46 */ LOAD, ROUNDS, PUSH, 1, SUB, STORE, ROUNDS,
    /* 53 */ LOAD, ROUNDS, JUMP_IF_ZERO, 59, JUMP, 0,
    /* 59 */ HALT,
};

__attribute__((noinline)) void run(const int *code, long *variables) {
    long stack[16], *top = stack;
    for (const int *next = code;;) {
        switch (*next++) {
        case PUSH: *++top = *next++; break;
        case LOAD: *++top = variables[*next++]; break;
        case STORE: variables[*next++] = *top--; break;
        case ADD: top--; top[0] += top[1]; break;
        case SUB: top--; top[0] -= top[1]; break;
        case MUL: top--; top[0] *= top[1]; break;
        case AND: top--; top[0] &= top[1]; break;
        case SHIFT: top--; top[0] >>= top[1]; break;
        case LESS: top--; top[0] = top[0] < top[1]; break;
        case JUMP: next = code + *next; break;
        case JUMP_IF_ZERO: next = *top-- ? next + 1 : code + *next; break;
        default: return;
        }
    }
}

int main(int count, char **arguments) {
    long variables[] = {[ROUNDS] = count > 1 ? atol(arguments[1]) : 1, [NUMBER] = 0, [STEPS] = 0};
    run(collatz, variables);
    printf("%ld\n", variables[STEPS]);
}
