package xtimer.client;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import java.net.ConnectException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Set;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;

/** One request and its retries. */
final class Transport {
    enum Trait {
        /** The service may receive it twice. Otherwise it is resent only when it surely had no effect. */
        REPEATABLE,
        HAS_DEADLINE,
        /** Its result is null when a second copy finds that the first has removed the thing. */
        REMOVES
    }

    private static final long TRY_MS = 30_000;
    private static final long FIRST_PAUSE_MS = 250;
    private static final long LONGEST_PAUSE_MS = 10_000;
    private static final long SHORTEST_TRY_MS = 100;
    private static final Set<Integer> PASSING_FAULTS = Set.of(500, 502, 503, 504);

    private final HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    private final String url;
    private final String apiKey;
    private final Duration deadline;
    private final int retries;

    Transport(String url, String apiKey, Duration deadline, int retries) {
        if (apiKey == null || !apiKey.strip().matches("[!-~]+")) {
            throw new XtimerException("Give a valid API key, as in XTIMER_API_KEY.");
        }
        if (url == null || !url.strip().matches("(?i)https?://.+")) {
            throw new XtimerException("xtimer's URL begins with http:// or https://.");
        }
        this.url = url.strip().replaceFirst("(/api/v1)?/*$", "/api/v1");
        this.apiKey = apiKey.strip();
        this.deadline = deadline;
        this.retries = retries;
    }

    JsonNode send(String method, String path, Object body, Trait... traits) {
        var content = body == null ? "" : Json.MAPPER.valueToTree(body).toString();
        var request = HttpRequest.newBuilder(URI.create(url + path))
                .method(method, BodyPublishers.ofString(content))
                .header("Authorization", "Bearer " + apiKey)
                .header("Content-Type", "application/json")
                .build();
        try {
            return send(request, Set.of(traits));
        } catch (InterruptedException error) {
            Thread.currentThread().interrupt();
            throw unreachable(request, error);
        }
    }

    private JsonNode send(HttpRequest request, Set<Trait> traits) throws InterruptedException {
        long began = System.nanoTime();
        long allowed = traits.contains(Trait.HAS_DEADLINE) ? deadline.toMillis() : Long.MAX_VALUE;
        Supplier<Long> left = () -> allowed - TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - began);
        boolean mayHaveLanded = false;
        for (int retried = 0; ; retried++) {
            HttpResponse<String> reply = null;
            Throwable fault = null;
            // A request's own timeout would not cover the body of its answer.
            var pending = http.sendAsync(request, BodyHandlers.ofString());
            try {
                reply = pending.get(Math.min(left.get(), TRY_MS), TimeUnit.MILLISECONDS);
            } catch (ExecutionException error) {
                fault = error.getCause();
            } catch (TimeoutException error) {
                fault = error;
            } finally {
                pending.cancel(true);
            }
            boolean noEffect = reply == null ? fault instanceof ConnectException : reply.statusCode() == 429;
            boolean unsure = !noEffect && (reply == null || PASSING_FAULTS.contains(reply.statusCode()));
            boolean isSafe = noEffect || (unsure && traits.contains(Trait.REPEATABLE));
            long pause = pause(reply, retried);
            if (!isSafe || retried >= retries || pause + SHORTEST_TRY_MS > left.get()) {
                if (reply == null) {
                    throw unreachable(request, fault);
                }
                return result(reply, mayHaveLanded && traits.contains(Trait.REMOVES));
            }
            mayHaveLanded |= unsure;
            Thread.sleep(pause);
        }
    }

    private static long pause(HttpResponse<String> reply, int retried) {
        String asked = reply == null ? "" : reply.headers().firstValue("Retry-After").orElse("");
        double usual = FIRST_PAUSE_MS * Math.pow(2, retried) * ThreadLocalRandom.current().nextDouble(0.5, 1);
        return (long) Math.min(asked.matches("[0-9]+") ? Double.parseDouble(asked) * 1000 : usual, LONGEST_PAUSE_MS);
    }

    private static XtimerException unreachable(HttpRequest request, Throwable cause) {
        String what = request.method() + " " + request.uri().getPath();
        return new XtimerException.Unreachable("No answer to " + what + ": " + cause, cause);
    }

    private static JsonNode result(HttpResponse<String> reply, boolean mayBeGone) {
        int status = reply.statusCode();
        JsonNode data;
        try {
            data = Json.MAPPER.readTree(reply.body());
        } catch (JsonProcessingException error) {
            data = Json.MAPPER.missingNode();
        }
        if (status == 204 || (status < 300 && data.isObject())) {
            return data;
        }
        var problems = new ArrayList<String>();
        for (JsonNode problem : data.path("errors")) {
            if (problem.has("detail")) {
                String field = problem.hasNonNull("attr") ? problem.get("attr").asText() + ": " : "";
                problems.add(field + problem.get("detail").asText());
            }
        }
        if (problems.isEmpty()) { // a proxy's 404 must not read as "no such timer"
            String start = reply.body().substring(0, Math.min(reply.body().length(), 200));
            throw new XtimerException.Refused(status, "The answer is not from xtimer's API: " + start);
        }
        if (status == 404 && mayBeGone) {
            return null;
        }
        String text = String.join("; ", problems);
        throw status == 404 ? new XtimerException.NotFound(text) : new XtimerException.Refused(status, text);
    }
}
