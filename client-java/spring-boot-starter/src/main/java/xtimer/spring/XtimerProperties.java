package xtimer.spring;

import java.time.Duration;
import java.time.temporal.ChronoUnit;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.boot.convert.DurationUnit;

/** The settings under "xtimer", which the environment gives as XTIMER_API_KEY and so on. */
@ConfigurationProperties("xtimer")
public record XtimerProperties(
        @DefaultValue("http://localhost:8000") String url,
        String apiKey,
        String signingSecret,
        String endpoint,
        @DefaultValue("/xtimer") String path,
        @DefaultValue("5") @DurationUnit(ChronoUnit.SECONDS) Duration deadline,
        @DefaultValue("4") int retries) {
    @Override
    public String toString() {
        return "XtimerProperties[url=" + url + ", endpoint=" + endpoint + "]"; // without the secrets
    }
}
