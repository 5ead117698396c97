package xtimer.client;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.standardwebhooks.Webhook;
import com.standardwebhooks.exceptions.EmptyWebhookSecretException;
import com.standardwebhooks.exceptions.WebhookSigningException;
import com.standardwebhooks.exceptions.WebhookVerificationException;
import java.net.http.HttpHeaders;
import java.time.Instant;
import java.time.format.DateTimeParseException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;

/**
 * One request from xtimer. Its id is the same on every retry and repeat of one execution. Its part is null unless the
 * timer has parts.
 */
public record Call(String id, String timer, Instant scheduledFor, int attempt, Part part) {
    /** The name is null if the parts are only counted. */
    public record Part(int index, int count, String name) {}

    /** The call in a request, given its raw body and the app's signing secret. */
    public static Call verify(byte[] body, Map<String, List<String>> headers, String secret) {
        var webhook = webhook(secret);
        try {
            var found = HttpHeaders.of(headers, (name, value) -> true);
            UnaryOperator<String> header = name -> found.firstValue(name)
                    .orElseThrow(() -> new XtimerException.InvalidCall("The header " + name + " is missing."));
            webhook.verify(new String(body, UTF_8), found);
            var part = found.firstValue("xtimer-part-index").map(index -> new Part(
                    Integer.parseInt(index),
                    Integer.parseInt(header.apply("xtimer-part-count")),
                    found.firstValue("xtimer-part").map(Json::decode).orElse(null)));
            return new Call(
                    header.apply("webhook-id"),
                    Json.decode(header.apply("xtimer-timer")),
                    Instant.parse(header.apply("xtimer-scheduled-for")),
                    Integer.parseInt(header.apply("xtimer-attempt")),
                    part.orElse(null));
        } catch (WebhookVerificationException | IllegalArgumentException | DateTimeParseException error) {
            throw new XtimerException.InvalidCall(error.getMessage());
        }
    }

    /** For tests: the headers with which xtimer would make this call. They pass {@link #verify} for five minutes. */
    public Map<String, List<String>> sign(String body, String secret) {
        long now = Instant.now().getEpochSecond();
        var headers = new LinkedHashMap<String, List<String>>();
        try {
            headers.put("webhook-signature", List.of(webhook(secret).sign(id, now, body)));
        } catch (WebhookSigningException error) {
            throw new XtimerException("The body could not be signed.", error);
        }
        headers.put("webhook-id", List.of(id));
        headers.put("webhook-timestamp", List.of(String.valueOf(now)));
        headers.put("xtimer-timer", List.of(Json.encode(timer)));
        headers.put("xtimer-scheduled-for", List.of(scheduledFor.toString()));
        headers.put("xtimer-attempt", List.of(String.valueOf(attempt)));
        if (part != null) {
            headers.put("xtimer-part-index", List.of(String.valueOf(part.index())));
            headers.put("xtimer-part-count", List.of(String.valueOf(part.count())));
            if (part.name() != null) {
                headers.put("xtimer-part", List.of(Json.encode(part.name())));
            }
        }
        return headers;
    }

    static Webhook webhook(String secret) {
        try {
            return new Webhook(secret);
        } catch (EmptyWebhookSecretException | IllegalArgumentException error) {
            throw new XtimerException("The signing secret is whsec_ and base64, as xtimer printed it.");
        }
    }
}
