# Writes `PROGRAM manual TOPIC` to OUT. A failure leaves no file that would pass for a finished one.
execute_process(COMMAND ${PROGRAM} manual ${TOPIC} OUTPUT_VARIABLE text RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "`mantissa manual ${TOPIC}` failed: ${status}")
endif()
file(WRITE ${OUT} "${text}")
