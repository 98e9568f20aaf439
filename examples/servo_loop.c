/* The distilled controller on the disk servo, in C.
 *
 *     fuzzyctl export out/controllers/distilled.json servo.c
 *     cc -std=c99 -I. examples/servo_loop.c servo.c -lm && ./a.out
 */
#include <stdio.h>

#include "servo.h"

int main(void)
{
    servo_state controller;
    double position = 0, speed = 0;
    servo_init(&controller);
    for (int k = 0; k <= 20; k++) {
        const double u = servo_step(&controller, 100, position);
        printf("%.5f %11.6f %7.3f\n", k * SERVO_DT, position, u);
        position += 1.664 * speed + 1.384 * u;
        speed += 1.664 * u;
    }
    return controller.status;
}
