# What /mcp fails of the conformance suite. Each but the last needs a fixture of the suite's own
# reference server, which is named beside it. The suite also fails if one of these passes.
server:
  - tools-call-image # the tool test_image_content
  - tools-call-audio # the tool test_audio_content
  - tools-call-embedded-resource # the tool test_embedded_resource
  - tools-call-mixed-content # the tool test_multiple_content_types
  - tools-call-with-logging # the tool test_tool_with_logging
  - tools-call-with-progress # the tool test_tool_with_progress
  - tools-call-sampling # the tool test_sampling
  - tools-call-elicitation # the tool test_elicitation
  - elicitation-sep1034-defaults # the tool test_elicitation_sep1034_defaults
  - elicitation-sep1330-enums # the tool test_elicitation_sep1330_enums
  - server-stateless:sep-2575-server-rejects-undeclared-capability # the tool test_missing_capability
  - server-stateless:sep-2575-missing-capability-http-400 # the same
  - resources-read-text # the resource test://static-text
  - resources-read-binary # the resource test://static-binary
  - resources-templates-read # the resource test://template/123/data
  - resources-subscribe # the resource test://watched-resource
  - resources-unsubscribe # the same
  - prompts-get-simple # the prompt test_simple_prompt
  - prompts-get-with-args # the prompt test_prompt_with_arguments
  - completion-complete # the same
  - prompts-get-embedded-resource # the prompt test_prompt_with_embedded_resource
  - prompts-get-with-image # the prompt test_prompt_with_image
  # The fixtures of these have names that start with test_input_required_result.
  - input-required-result-basic-elicitation # the tool …_elicitation
  - input-required-result-missing-input-response # the same
  - input-required-result-result-type # the same
  - input-required-result-validate-input # the same
  - input-required-result-basic-sampling # the tool …_sampling
  - input-required-result-basic-list-roots # the tool …_list_roots
  - input-required-result-request-state # the tool …_request_state
  - input-required-result-multiple-input-requests # the tool …_multiple_inputs
  - input-required-result-multi-round # the tool …_multi_round
  - input-required-result-tampered-state # the tool …_tampered_state
  - input-required-result-capability-check # the tool …_capabilities
  - input-required-result-non-tool-request # the prompt …_prompt
  # A warning, and no failure: the check cannot run without a session's id. The protocol makes that
  # optional, and kbfs gives none, so that any replica can answer.
  - server-sse-multiple-streams:server-sse-multiple-streams-session
