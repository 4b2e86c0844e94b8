<?xml version="1.0" encoding="UTF-8"?>
<Catch name="c2b">
  <Group name="c2b">
    <TestCase name="Fibonacci" filename="catch.cpp" line="16">
      <BenchmarkResults name="small" samples="5" resamples="100" iterations="440" clockResolution="91.647" estimatedDuration="457600">
        <!--All values in nano seconds-->
        <mean value="43.4832" lowerBound="43.0418" upperBound="44.7491" ci="0.95"/>
        <standardDeviation value="0.84972" lowerBound="0.0211547" upperBound="1.05387" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
      </BenchmarkResults>
      <BenchmarkResults name="small" samples="5" resamples="100" iterations="661" clockResolution="91.647" estimatedDuration="456090">
        <!--All values in nano seconds-->
        <mean value="140.077" lowerBound="139.68" upperBound="141.24" ci="0.95"/>
        <standardDeviation value="0.770205" lowerBound="0.025315" upperBound="0.972384" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
      </BenchmarkResults>
      <Section name="a &lt; b &amp; &quot;c&quot;" filename="catch.cpp" line="20">
        <BenchmarkResults name="large" samples="5" resamples="100" iterations="23" clockResolution="91.647" estimatedDuration="473225">
          <!--All values in nano seconds-->
          <mean value="4047.72" lowerBound="3970.64" upperBound="4087.09" ci="0.95"/>
          <standardDeviation value="76.2377" lowerBound="1.52112" upperBound="94.4021" ci="0.95"/>
          <outliers variance="0.16" lowMild="0" lowSevere="1" highMild="0" highSevere="0"/>
        </BenchmarkResults>
        <OverallResults successes="0" failures="0" expectedFailures="0"/>
      </Section>
      <OverallResult success="true">
        <StdOut>
said &lt;b> &amp; more
        </StdOut>
      </OverallResult>
    </TestCase>
    <TestCase name="Throws" filename="catch.cpp" line="22">
      <BenchmarkResults name="bad">
        <failed message="boom"/>
      </BenchmarkResults>
      <OverallResult success="true"/>
    </TestCase>
    <TestCase name="Wrong" filename="catch.cpp" line="23">
      <BenchmarkResults name="timed" samples="5" resamples="100" iterations="1099" clockResolution="91.647" estimatedDuration="456085">
        <!--All values in nano seconds-->
        <mean value="19.0722" lowerBound="19.0247" upperBound="19.1399" ci="0.95"/>
        <standardDeviation value="0.0687084" lowerBound="0.0424635" upperBound="0.0882059" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
      </BenchmarkResults>
      <Expression success="false" type="REQUIRE" filename="catch.cpp" line="25">
        <Original>
          fib(3) == 7
        </Original>
        <Expanded>
          2 == 7
        </Expanded>
      </Expression>
      <OverallResult success="false"/>
    </TestCase>
    <TestCase name="Skips" filename="catch.cpp" line="27">
      <OverallResult success="true"/>
    </TestCase>
    <TestCase name="Talks" filename="catch.cpp" line="28">
      <BenchmarkResults name="after" samples="5" resamples="100" iterations="334" clockResolution="91.647" estimatedDuration="459250">
        <!--All values in nano seconds-->
        <mean value="32.1707" lowerBound="29.4287" upperBound="36.2856" ci="0.95"/>
        <standardDeviation value="3.37559" lowerBound="2.73485" upperBound="3.44353" ci="0.95"/>
        <outliers variance="0.188646" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
      </BenchmarkResults>
      <OverallResult success="true"/>
    </TestCase>
    <TestCase name="Unit test" filename="catch.cpp" line="33">
      <OverallResult success="true"/>
    </TestCase>
    <OverallResults successes="1" failures="1" expectedFailures="0"/>
    <OverallResultsCases successes="5" failures="1" expectedFailures="0"/>
  </Group>
  <OverallResults successes="1" failures="1" expectedFailures="0"/>
  <OverallResultsCases successes="5" failures="1" expectedFailures="0"/>
</Catch>
