"""What the page says of each gain, operator and shape, in the words of the classes that have them."""

_GAINS = {
    "kp": "Proportional gain, in command per unit of error.",
    "ki": "Integral gain, in command per unit of error and per second.",
    "kd": "Derivative gain, in command per unit of the error's rate.",
    "kr": "Feedforward from the reference: adds kr (r - origin) to the command.",
    "kv": "Feedforward from the reference's speed.",
    "ka": "Feedforward from the reference's acceleration.",
    "tf": "Time constant of the derivative's low-pass filter, in seconds; 0 is no filter.",
    "b": "Set-point weight of the proportional term, which acts on b r - y.",
    "c": "Set-point weight of the derivative. At 0, a step of the reference gives no kick.",
    "cu": "Adds cu times the last command to de, to correct the half sample by which a difference lags.",
    "bias": "The command at the operating point.",
    "origin": "The output at the operating point.",
    "gains": "Scaling factor from each signal to its input of the rules.",
    "output_gains": "Scaling factor on each output of the rules.",
    "ke": "Scales the error onto the rules' range, -1 to 1.",
    "kde": "Scales the error's change per sample onto the rules' range, -1 to 1.",
    "ku": "The command when the outermost rule fires alone.",
    "spacing": "Of the peaks of e, de and u: 1 is even, and more is finer near zero.",
    "points": "The values of the scheduling signal at which the gains are given.",
    "spans": "How far from the origin each loop may put the next one's set-point.",
}
_OWN_GAINS = {
    "PTOS": {
        "k1": "The wanted speed for each unit of error, per sample.",
        "k2": "The command for each unit of missing speed.",
        "c": "The speed that a unit of the last command adds, which corrects the lag of a difference.",
        "zone": "The error within which the law is linear.",
    },
    "Adaptive": {
        "speed": "The share of the error to remove in each sample.",
        "caution": "Holds back the command where the model's gain is small.",
        "stride": "The largest change of the command in a sample, as a share of the actuator's range.",
        "dither": "A steady probing signal, as a share of the actuator's range.",
    },
    "Filter": {
        "frequency": "Of the notch, or the corner of the low-pass filter, in Hz.",
        "damping": "Damping ratio of its poles. More makes a notch wider.",
        "depth": "The gain at the notch's frequency.",
    },
    "Type2Set": {
        "scale": "The height of the lower membership function.",
        "lag": "The degree of the upper membership function at which the lower one starts, left and right.",
    },
    "Feedforward": {
        "gain": "In command per unit of the measured disturbance.",
        "origin": "The value of the disturbance at which it adds nothing.",
        "lead": "Time constant of the lead, in seconds.",
        "lag": "Time constant of the lag, in seconds.",
    },
    "GainTable": {
        "points": "The values of the scheduling signal.",
        "factors": "On the feedforward's gain, at each point.",
        "leads": "At each point, in seconds.",
        "lags": "At each point, in seconds.",
    },
}

#: The title and the meaning of each setting of a system, in the order of inference.
SETTINGS = {
    "and_method": ("And", "The t-norm that joins premises."),
    "or_method": ("Or", "The s-norm that joins alternatives."),
    "implication": ("Implication", "min clips a concluded set at the rule's strength, and prod scales it."),
    "aggregation": ("Aggregation", "Joins the conclusions of all rules."),
    "defuzzifier": ("Defuzzifier", "Makes one number of them."),
    "outside": ("Outside a range", "clamp holds an input at the edge, and extend uses it as it is."),
    "no_rule": ("Where no rule fires", "What an output gives there, unless it has a default."),
}

SHAPE_NAMES = {
    "trimf": "triangle",
    "trapmf": "trapezoid",
    "linsmf": "rising ramp",
    "linzmf": "falling ramp",
    "smf": "S curve",
    "zmf": "Z curve",
    "pimf": "pi curve",
    "gaussmf": "Gaussian",
    "gauss2mf": "two Gaussians",
    "gbellmf": "bell",
    "sigmf": "sigmoid",
    "dsigmf": "sigmoid difference",
    "psigmf": "sigmoid product",
    "rectmf": "rectangle",
    "concavemf": "concave",
    "cosinemf": "cosine",
    "spikemf": "spike",
    "arcmf": "arc",
    "semiellipsemf": "half ellipse",
    "discretemf": "polyline",
    "constant": "constant",
    "linear": "linear",
    "interval": "interval",
}


def meaning_of(owner: object, gain: str) -> str:
    """Of a field of a built-in class. Another's may use the same name for something else."""
    cls = type(owner)
    if not cls.__module__.startswith("fuzzyctl."):
        return ""
    return _OWN_GAINS.get(cls.__name__, _GAINS).get(gain, "")
