package xtimer.client;

import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigInteger;
import java.time.Duration;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;

/** A handler, as those who set its timers see it. */
public final class Handler {
    private final Client client;
    private final String endpoint;
    private final String name;
    private final Map<String, ?> options;
    private final Declaration declaration; // null for another service's

    Handler(Client client, String endpoint, String name, Map<String, ?> options, Declaration declaration) {
        if (!name.matches("[^:/]+")) {
            throw new XtimerException("A handler's name is not empty, and has no ':' or '/': '" + name + "'.");
        }
        this.client = client;
        this.endpoint = endpoint;
        this.name = name;
        this.options = options;
        this.declaration = declaration;
    }

    /** This handler's timer for an order, a user or the like. A key is text, an integer or a UUID. */
    public Alarm key(Object key) {
        boolean isInteger = key instanceof Integer || key instanceof Long || key instanceof BigInteger;
        if (!isInteger && !(key instanceof UUID) && !(key instanceof String text && !text.isEmpty())) {
            throw new XtimerException(name + ": a key is text, an integer or a UUID, and not '" + key + "'.");
        }
        return new Alarm(name + ":" + key);
    }

    Declaration declaration() {
        return declaration;
    }

    /** A timer that calls it, but for its name and schedule. */
    Map<String, Object> fields(Object args) {
        JsonNode sent = Json.MAPPER.valueToTree(args);
        if (!sent.isObject()) {
            throw new XtimerException(name + ": give its arguments by name, in a Map or a record.");
        }
        if (declaration != null) {
            declaration.arguments(sent, null); // now, rather than when it is due
        }
        var fields = new LinkedHashMap<String, Object>(options);
        var target = Json.with(Map.of("endpoint", endpoint), "json", Map.of("handler", name, "args", sent));
        for (String limit : List.of("timeout", "complete_within")) {
            if (fields.containsKey(limit)) {
                target.put(limit, fields.remove(limit));
            }
        }
        return Json.with(fields, "target", target);
    }

    /** The timer for one key. Setting it again replaces it. The arguments are a Map or a record. */
    public final class Alarm {
        private final String timer;

        private Alarm(String timer) {
            this.timer = timer;
        }

        public Timer after(Duration delay, Object args) {
            return set(Schedule.after(delay), args);
        }

        public Timer at(Instant instant, Object args) {
            return set(Schedule.at(instant), args);
        }

        public Timer set(Schedule schedule, Object args) {
            return client.set(timer, schedule, fields(args));
        }

        public Outcome cancel() {
            return client.delete(timer);
        }
    }
}
