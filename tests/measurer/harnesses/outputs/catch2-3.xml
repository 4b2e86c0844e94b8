<?xml version="1.0" encoding="UTF-8"?>
<Catch2TestRun name="c3b" rng-seed="1606890892" xml-format-version="3" catch2-version="3.16.0">
  <TestCase name="Wrong" filename="catch.cpp" line="23">
    <BenchmarkResults name="timed" samples="5" resamples="100" iterations="1206" clockResolution="79.2091" estimatedDuration="391950">
      <!-- All values in nano seconds -->
      <mean value="20.2171" lowerBound="16.0653" upperBound="32.5536" ci="0.95"/>
      <standardDeviation value="8.23962" lowerBound="0.0129778" upperBound="10.1538" ci="0.95"/>
      <outliers variance="0.787959" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
    </BenchmarkResults>
    <Expression success="false" type="REQUIRE" filename="catch.cpp" line="25">
      <Original>
        fib(3) == 7
      </Original>
      <Expanded>
        2 == 7
      </Expanded>
    </Expression>
    <OverallResult success="false" skips="0"/>
  </TestCase>
  <TestCase name="Throws" filename="catch.cpp" line="22">
    <BenchmarkResults name="bad">
      <failed message="boom"/>
    </BenchmarkResults>
    <Exception filename="catch.cpp" line="22">
      boom
    </Exception>
    <OverallResult success="false" skips="0"/>
  </TestCase>
  <TestCase name="Talks" filename="catch.cpp" line="28">
    <BenchmarkResults name="after" samples="5" resamples="100" iterations="383" clockResolution="79.2091" estimatedDuration="394490">
      <!-- All values in nano seconds -->
      <mean value="48.7556" lowerBound="47.6627" upperBound="50.3718" ci="0.95"/>
      <standardDeviation value="1.66437" lowerBound="0.963317" upperBound="2.2039" ci="0.95"/>
      <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="0"/>
    </BenchmarkResults>
    <OverallResult success="true" skips="0"/>
  </TestCase>
  <TestCase name="Skips" filename="catch.cpp" line="27">
    <Skip filename="catch.cpp" line="27">
      no gpu
    </Skip>
    <OverallResult success="true" skips="1"/>
  </TestCase>
  <TestCase name="Fibonacci" filename="catch.cpp" line="16">
    <BenchmarkResults name="small" samples="5" resamples="100" iterations="2155" clockResolution="79.2091" estimatedDuration="387900">
      <!-- All values in nano seconds -->
      <mean value="32.4321" lowerBound="32.3661" upperBound="32.5911" ci="0.95"/>
      <standardDeviation value="0.109496" lowerBound="0.0104176" upperBound="0.141971" ci="0.95"/>
      <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
    </BenchmarkResults>
    <BenchmarkResults name="small" samples="5" resamples="100" iterations="586" clockResolution="79.2091" estimatedDuration="395550">
      <!-- All values in nano seconds -->
      <mean value="144.34" lowerBound="142.288" upperBound="149.714" ci="0.95"/>
      <standardDeviation value="3.49132" lowerBound="0.0616228" upperBound="4.42998" ci="0.95"/>
      <outliers variance="0.16" lowMild="0" lowSevere="0" highMild="0" highSevere="1"/>
    </BenchmarkResults>
    <Section name="a &lt; b &amp; &quot;c&quot;" filename="catch.cpp" line="20">
      <BenchmarkResults name="large" samples="5" resamples="100" iterations="20" clockResolution="79.2091" estimatedDuration="397100">
        <!-- All values in nano seconds -->
        <mean value="3769.48" lowerBound="3760.57" upperBound="3784.82" ci="0.95"/>
        <standardDeviation value="14.6537" lowerBound="0.710352" upperBound="19.7707" ci="0.95"/>
        <outliers variance="0.16" lowMild="0" lowSevere="1" highMild="0" highSevere="1"/>
      </BenchmarkResults>
      <OverallResults successes="0" failures="0" expectedFailures="0" skipped="false"/>
    </Section>
    <OverallResult success="true" skips="0">
      <StdOut>
said &lt;b> &amp; more
      </StdOut>
    </OverallResult>
  </TestCase>
  <TestCase name="Unit test" filename="catch.cpp" line="33">
    <OverallResult success="true" skips="0"/>
  </TestCase>
  <OverallResults successes="1" failures="2" expectedFailures="0" skips="1"/>
  <OverallResultsCases successes="3" failures="2" expectedFailures="0" skips="1"/>
</Catch2TestRun>
