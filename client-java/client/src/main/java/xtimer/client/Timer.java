package xtimer.client;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.annotation.JsonProperty;
import java.time.Instant;
import java.util.Map;

/** A timer as the service has it. Its state is active, paused or finished. */
@JsonIgnoreProperties(ignoreUnknown = true)
public record Timer(
        String name,
        String state,
        @JsonProperty("next_run_at") Instant nextRunAt,
        Map<String, Object> schedule,
        Map<String, Object> target,
        Map<String, String> labels,
        String source) {}
