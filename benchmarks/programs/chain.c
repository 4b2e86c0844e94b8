/* Each step waits for the multiplication before it, so it does not matter where the code lies. */
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    unsigned long state = 1;
    for (long left = count > 1 ? 1000 * atol(arguments[1]) : 0; left > 0; left--)
        state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9;
    printf("%lu\n", state);
}
