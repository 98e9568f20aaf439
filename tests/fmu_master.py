"""A master that needs only FMPy. As a program, it reads an FMU's inputs as JSON, and prints its commands."""

import json
import sys
import tempfile

import fmpy


def commands(path, dt, rows):
    """The outputs at each sample. Each of `rows` has the inputs by name."""
    description = fmpy.read_model_description(path)
    places = {variable.name: variable.valueReference for variable in description.modelVariables}
    outputs = [output.variable.valueReference for output in description.outputs]
    with tempfile.TemporaryDirectory() as folder:
        unit = fmpy.instantiate_fmu(fmpy.extract(path, folder), description, "CoSimulation")
        unit.setupExperiment(startTime=0)
        unit.enterInitializationMode()
        unit.exitInitializationMode()
        found = []
        for k, row in enumerate(rows):
            unit.setReal([places[name] for name in row], list(row.values()))
            unit.doStep(k * dt, dt)
            found.append(unit.getReal(outputs))
        unit.terminate()
        unit.freeInstance()
    return found


if __name__ == "__main__":
    print(json.dumps(commands(**json.load(sys.stdin))))
