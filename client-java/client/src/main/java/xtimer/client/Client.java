package xtimer.client;

import static xtimer.client.Transport.Trait.HAS_DEADLINE;
import static xtimer.client.Transport.Trait.REMOVES;
import static xtimer.client.Transport.Trait.REPEATABLE;

import com.fasterxml.jackson.databind.JsonNode;
import java.net.URI;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Collectors;

/**
 * One app's timers. Make one, and share it between threads.
 *
 * <p>A timer's {@code fields} are the API's, such as {@code Map.of("target", Map.of("url", "http://orders/cancel"))}.
 */
public class Client {
    private final Transport transport;

    /** Reads XTIMER_URL and XTIMER_API_KEY. */
    public Client() {
        this(System.getenv().getOrDefault("XTIMER_URL", "http://localhost:8000"), System.getenv("XTIMER_API_KEY"));
    }

    public Client(String url, String apiKey) {
        this(url, apiKey, Duration.ofSeconds(5), 4);
    }

    /** The deadline is for a call on a single timer, with all its tries. */
    public Client(String url, String apiKey, Duration deadline, int retries) {
        transport = new Transport(url, apiKey, deadline, retries);
    }

    /** Creates a timer once. The same definition again changes nothing, and another gets 409. */
    public Timer create(String name, Schedule schedule, Map<String, ?> fields) {
        var body = Json.with(Json.with(fields, "schedule", schedule), "name", name);
        return timer(transport.send("POST", "/timers", body, REPEATABLE, HAS_DEADLINE));
    }

    /** Creates or replaces a timer. A schedule with "after" counts anew. */
    public Timer set(String name, Schedule schedule, Map<String, ?> fields) {
        return write("PUT", name, Json.with(fields, "schedule", schedule));
    }

    /** Replaces the given top-level fields. */
    public Timer update(String name, Map<String, ?> fields) {
        return write("PATCH", name, fields);
    }

    public Timer get(String name) {
        return timer(transport.send("GET", path("timers", name), null, REPEATABLE, HAS_DEADLINE));
    }

    public Outcome delete(String name) {
        try {
            var reply = transport.send("DELETE", path("timers", name), null, REPEATABLE, HAS_DEADLINE, REMOVES);
            String outcome = reply == null ? "unknown" : reply.path("outcome").asText();
            return Outcome.valueOf(outcome.toUpperCase(Locale.ROOT));
        } catch (XtimerException.NotFound missing) {
            return Outcome.NOT_FOUND;
        }
    }

    public Timer pause(String name) {
        return timer(transport.send("POST", path("timers", name) + "/pause", null, REPEATABLE, HAS_DEADLINE));
    }

    public Timer resume(String name) {
        return timer(transport.send("POST", path("timers", name) + "/resume", null, REPEATABLE, HAS_DEADLINE));
    }

    /** Starts one extra execution now, and gives its id. */
    public String run(String name) {
        return transport.send("POST", path("timers", name) + "/run", null, HAS_DEADLINE).path("id").asText();
    }

    /** Every timer that matches filters such as {@code Map.of("prefix", "report")}. */
    public List<Timer> timers(Map<String, String> filters) {
        var timers = new ArrayList<Timer>();
        String query = filters.entrySet().stream()
                .map(filter -> Json.encode(filter.getKey()) + "=" + Json.encode(filter.getValue()))
                .collect(Collectors.joining("&"));
        while (query != null) {
            var page = request("GET", "/timers?" + query, null);
            page.path("results").forEach(each -> timers.add(timer(each)));
            // Only the link's query is used: behind a proxy its host can be wrong, and the key would go there.
            query = page.hasNonNull("next") ? URI.create(page.get("next").asText()).getRawQuery() : null;
        }
        return timers;
    }

    /** Sets and deletes up to 1,000 timers, all or nothing. Gives each name's outcome. */
    public Map<String, String> batch(List<? extends Map<String, ?>> put, Collection<String> delete) {
        var body = Map.of("put", put, "delete", delete);
        var reply = put.stream().anyMatch(Client::countsFromNow)
                ? transport.send("POST", "/batch", body)
                : transport.send("POST", "/batch", body, REPEATABLE);
        var outcomes = new LinkedHashMap<String, String>();
        reply.path("results").forEach(each -> outcomes.put(each.get("name").asText(), each.get("outcome").asText()));
        return outcomes;
    }

    /** Restarts a long job's complete_within. */
    public void heartbeat(Call call, String message) {
        report(call, "/heartbeat", Json.with(Map.of(), "message", message));
    }

    /** Reports the end of a long job. One that is not ok is retried. */
    public void complete(Call call, boolean ok, String message) {
        report(call, "/complete", Json.with(Map.of("ok", ok), "message", message));
    }

    /** Any other route: {@code request("GET", "/time", null)}. */
    public JsonNode request(String method, String path, Object body) {
        String verb = method.toUpperCase(Locale.ROOT);
        return verb.equals("GET") ? transport.send(verb, path, body, REPEATABLE) : transport.send(verb, path, body);
    }

    private Timer write(String method, String name, Map<String, ?> fields) {
        return timer(countsFromNow(fields)
                ? transport.send(method, path("timers", name), fields, HAS_DEADLINE)
                : transport.send(method, path("timers", name), fields, HAS_DEADLINE, REPEATABLE));
    }

    private void report(Call call, String action, Map<String, ?> report) {
        var body = Json.with(report, "attempt", call.attempt());
        transport.send("POST", path("executions", call.id()) + action, body, REPEATABLE);
    }

    /** A second copy of such a request would re-arm a timer that the first copy may already have fired. */
    private static boolean countsFromNow(Map<String, ?> fields) {
        return Json.MAPPER.valueToTree(fields).path("schedule").has("after");
    }

    private static String path(String collection, String name) {
        // Once the URL is normalised or unescaped, these would name another route.
        if (name.matches("\\.{0,2}") || name.contains("/")) {
            throw new XtimerException("The name '" + name + "' is empty, only dots, or contains a slash.");
        }
        return "/" + collection + "/" + Json.encode(name);
    }

    private static Timer timer(JsonNode reply) {
        return Json.MAPPER.convertValue(reply, Timer.class);
    }
}
