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
    <ScalarVariable name="r" valueReference="0" description="reference" causality="input" variability="continuous">
      <Real start="0"/>
    </ScalarVariable>
    <ScalarVariable name="y" valueReference="1" description="measurement" causality="input" variability="continuous">
      <Real start="0"/>
    </ScalarVariable>
    <ScalarVariable name="u" valueReference="2" description="command" causality="output" variability="discrete" initial="calculated">
      <Real/>
    </ScalarVariable>
    <ScalarVariable name="status" valueReference="0" causality="local" variability="discrete" initial="calculated"
        description="1: no rule fired; 2: an input was not finite; 4: the result was not finite">
      <Integer/>
    </ScalarVariable>
{% if takes_over %}
    <ScalarVariable name="manual" valueReference="0" causality="input" variability="discrete"
        description="while true, u is u_manual; the controller then carries on without a jump">
      <Boolean start="false"/>
    </ScalarVariable>
    <ScalarVariable name="u_manual" valueReference="3" description="manual command" causality="input" variability="continuous">
      <Real start="0"/>
    </ScalarVariable>
{% endif %}
  </ModelVariables>
  <ModelStructure>
    <Outputs>
      <Unknown index="3" dependencies="1 2{{ ' 5 6' if takes_over else '' }}"/>
    </Outputs>
    <InitialUnknowns>
      <Unknown index="3" dependencies="1 2{{ ' 5 6' if takes_over else '' }}"/>
    </InitialUnknowns>
  </ModelStructure>
</fmiModelDescription>
