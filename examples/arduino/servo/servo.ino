// An exported controller on an Arduino, with a switch between manual and automatic.
//
//     fuzzyctl export out/controllers/distilled.json examples/arduino/servo/law.c --precision fixed --span -600 600
//
// Then open this sketch, and set the pins and the two ranges below to those of your hardware.
// A controller with measured disturbances takes each after y, on a scale of its own: see law.h.
// An Uno is too slow for the disk servo's 4 kHz: the LED lights if a step overruns its sample.
#include "law.h"

const int REFERENCE_PIN = A0, SENSOR_PIN = A1, KNOB_PIN = A2, MANUAL_PIN = 2, DRIVE_PIN = 9;

// What the ends of the converters stand for. The compiler does this arithmetic, so no floating point is linked.
constexpr int32_t Y_LOW = -600.0 * LAW_Y_SCALE, Y_HIGH = 600.0 * LAW_Y_SCALE;
constexpr int32_t U_LOW = -3.0 * LAW_U_SCALE, U_HIGH = 3.0 * LAW_U_SCALE;
constexpr int32_t ADC_TOP = 1023, PWM_TOP = 255;
constexpr uint32_t PERIOD = LAW_DT * 1e6 + 0.5; // microseconds

law_state controller;
uint32_t last_sample;

int32_t readSignal(int pin) { return Y_LOW + analogRead(pin) * ((Y_HIGH - Y_LOW) / ADC_TOP); }

int32_t readKnob() { return U_LOW + analogRead(KNOB_PIN) * ((U_HIGH - U_LOW) / ADC_TOP); }

void setup()
{
    pinMode(MANUAL_PIN, INPUT_PULLUP);
    pinMode(LED_BUILTIN, OUTPUT);
    law_init(&controller);
    last_sample = micros();
}

void loop()
{
    if (micros() - last_sample < PERIOD) return;
    last_sample += PERIOD;

    const int32_t r = readSignal(REFERENCE_PIN), y = readSignal(SENSOR_PIN);
    const bool is_manual = digitalRead(MANUAL_PIN) == LOW;
    // While it follows the knob, the controller stays ready to carry on from there without a jump.
    const int32_t u = is_manual ? law_follow(&controller, r, y, readKnob()) : law_step(&controller, r, y);
    analogWrite(DRIVE_PIN, (u - U_LOW) / ((U_HIGH - U_LOW) / PWM_TOP));

    digitalWrite(LED_BUILTIN, controller.status != 0 || micros() - last_sample >= PERIOD);
}
