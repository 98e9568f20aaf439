<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="{{ name }}" guid="{{ guid }}"
    description="{{ title }}: a {{ kind }} sampled every {{ dt }} s" generationTool="fuzzyctl {{ version }}"
    variableNamingConvention="flat" numberOfEventIndicators="0">
  <CoSimulation modelIdentifier="{{ name }}" canHandleVariableCommunicationStepSize="true"
      canNotUseMemoryManagementFunctions="true" canGetAndSetFMUstate="true">
    <SourceFiles>
      <File name="unit.c"/>
    </SourceFiles>
  </CoSimulation>
  <DefaultExperiment startTime="0" stepSize="{{ dt }}"/>
  <ModelVariables>
{% set n_signals = r | length + y | length %}
{% for signal in r + y %}
    <ScalarVariable name="{{ signal }}" valueReference="{{ loop.index0 }}" description="{{ 'reference' if loop.index0 < r | length else 'measurement' }}" causality="input" variability="continuous">
      <Real start="0"/>
    </ScalarVariable>
{% endfor %}
{% for signal in u %}
    <ScalarVariable name="{{ signal }}" valueReference="{{ n_signals + loop.index0 }}" description="command" causality="output" variability="discrete" initial="calculated">
      <Real/>
    </ScalarVariable>
{% endfor %}
    <ScalarVariable name="status" valueReference="0" causality="local" variability="discrete" initial="calculated"
        description="1: no rule fired; 2: an input was not finite; 4: the result was not finite">
      <Integer/>
    </ScalarVariable>
{% if takes_over %}
    <ScalarVariable name="manual" valueReference="0" causality="input" variability="discrete"
        description="while true, u is u_manual; the controller then carries on without a jump">
      <Boolean start="false"/>
    </ScalarVariable>
{% for signal in u %}
    <ScalarVariable name="{{ signal }}_manual" valueReference="{{ n_signals + u | length + loop.index0 }}" description="manual command" causality="input" variability="continuous">
      <Real start="0"/>
    </ScalarVariable>
{% endfor %}
{% endif %}
  </ModelVariables>
{% set manual = n_signals + u | length + 2 %}
{% set read = range(1, n_signals + 1) | list + (range(manual, manual + 1 + u | length) | list if takes_over else []) %}
  <ModelStructure>
{% for group in ("Outputs", "InitialUnknowns") %}
    <{{ group }}>
{% for signal in u %}
      <Unknown index="{{ n_signals + loop.index }}" dependencies="{{ read | join(' ') }}"/>
{% endfor %}
    </{{ group }}>
{% endfor %}
  </ModelStructure>
</fmiModelDescription>
