package xtimer.client;

import com.fasterxml.jackson.annotation.JsonValue;
import java.time.Duration;
import java.time.Instant;
import java.time.ZoneId;
import java.util.Map;

/** When a timer is due. */
public record Schedule(@JsonValue Map<String, Object> fields) {
    public static Schedule at(Instant instant) {
        return of("at", instant);
    }

    public static Schedule after(Duration delay) {
        return of("after", delay);
    }

    public static Schedule every(Duration interval) {
        return of("every", interval);
    }

    public static Schedule fixedDelay(Duration delay) {
        return of("fixed_delay", delay);
    }

    public static Schedule cron(String expression, ZoneId zone) {
        return of("cron", expression).with("timezone", zone);
    }

    /** Any kind by the API's name for it, such as {@code of("rrule", "FREQ=DAILY")}. */
    public static Schedule of(String kind, Object value) {
        return new Schedule(Map.of(kind, value));
    }

    /** A copy with one more of the API's options, such as {@code with("max_runs", 3)}. */
    public Schedule with(String option, Object value) {
        return new Schedule(Json.with(fields, option, value));
    }
}
