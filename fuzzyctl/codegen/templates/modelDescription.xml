<?xml version="1.0" encoding="UTF-8"?>
<fmiModelDescription fmiVersion="2.0" modelName="{{ name }}" guid="{{ guid }}"
    description="{{ title }}: a {{ law.__class__.__name__ }} sampled every {{ law.dt }} s" generationTool="fuzzyctl {{ version }}"
    variableNamingConvention="flat" numberOfEventIndicators="0">
{% for kind, ability in (("ModelExchange", "completedIntegratorStepNotNeeded"), ("CoSimulation", "canHandleVariableCommunicationStepSize")) %}
  <{{ kind }} modelIdentifier="{{ name }}" {{ ability }}="true"
      canNotUseMemoryManagementFunctions="true" canGetAndSetFMUstate="true">
    <SourceFiles>
      <File name="{{ name }}.c"/>
    </SourceFiles>
  </{{ kind }}>
{% endfor %}
  <LogCategories>
    <Category name="logStatusError"/>
  </LogCategories>
  <DefaultExperiment startTime="0" stepSize="{{ step_size }}"/>
  <ModelVariables>
{% for variable in variables %}
    <ScalarVariable name="{{ variable.name }}" valueReference="{{ loop.index0 }}" description="{{ variable.description }}" causality="{{ variable.causality }}" variability="{{ variable.variability }}">
      <Real{% if variable.start is not none %} start="{{ variable.start }}"{% endif %}/>
    </ScalarVariable>
{% endfor %}
    <ScalarVariable name="manual" valueReference="0" causality="input" variability="discrete"
        description="while true, u is u_manual; the controller then carries on without a jump">
      <Boolean start="false"/>
    </ScalarVariable>
    <ScalarVariable name="status" valueReference="0" causality="local" variability="discrete"
        description="1: no rule fired; 2: an input was not finite; 4: the result was not finite, or the limits were in the wrong order">
      <Integer/>
    </ScalarVariable>
  </ModelVariables>
  <!-- An output with no list of dependencies depends on all inputs and parameters. -->
  <ModelStructure>
{% for group in ("Outputs", "InitialUnknowns") %}
    <{{ group }}>
{% for variable in variables %}
{% if variable.causality == "output" %}
      <Unknown index="{{ loop.index }}"/>
{% endif %}
{% endfor %}
    </{{ group }}>
{% endfor %}
  </ModelStructure>
</fmiModelDescription>
