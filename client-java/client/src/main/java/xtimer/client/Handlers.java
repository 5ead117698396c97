package xtimer.client;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.InputStream;
import java.lang.System.Logger.Level;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;

/** A service's handlers, and the route that runs them. */
public class Handlers {
    public record Answer(int status, String text) {}

    // xtimer sends less. What is cut off here fails the signature's check.
    private static final int LARGEST_BODY = 1 << 20;
    private static final System.Logger LOG = System.getLogger(Handlers.class.getName());

    private final Map<String, Handler> handlers = new ConcurrentHashMap<>();
    private final Client client;
    private final String endpoint;
    private final String secret;

    /** The endpoint is the one whose URL is this service's route. A service without handlers needs only the client. */
    public Handlers(Client client, String endpoint, String signingSecret) {
        this.client = client;
        this.endpoint = Objects.toString(endpoint, "").strip();
        this.secret = Objects.toString(signingSecret, "").strip();
        if (!secret.isEmpty()) {
            Call.webhook(secret); // a malformed one stops the start
        }
    }

    /**
     * Declares a method. With a schedule it recurs, once {@link #sync} has set it. The options are a timer's fields,
     * and "timeout" and "complete_within".
     */
    public Handler declare(String name, Object bean, Method method, Schedule schedule, Map<String, ?> options) {
        if (endpoint.isEmpty() || secret.isEmpty()) {
            throw new XtimerException("Handlers need an endpoint and a signing secret, "
                    + "as in XTIMER_ENDPOINT and XTIMER_SIGNING_SECRET.");
        }
        var declaration = new Declaration(name, bean, method, schedule, options);
        var handler = new Handler(client, endpoint, name, options, declaration);
        if (schedule != null) {
            handler.fields(Map.of()); // it is called with no arguments
        }
        if (handlers.putIfAbsent(name, handler) != null) {
            throw new XtimerException("Two handlers are named " + name + ".");
        }
        return handler;
    }

    public Handler handler(String name) {
        if (!handlers.containsKey(name)) {
            throw new XtimerException("There is no handler " + name + " among " + handlers.keySet()
                    + ". With Spring, they are declared only after every bean has been made.");
        }
        return handlers.get(name);
    }

    /** A handler of another service in the same app. Its arguments are checked only there. */
    public Handler remote(String otherEndpoint, String name) {
        return remote(otherEndpoint, name, Map.of());
    }

    public Handler remote(String otherEndpoint, String name, Map<String, ?> options) {
        return new Handler(client, otherEndpoint, name, options, null);
    }

    /** Sets the recurring handlers' timers, and removes those no longer declared. Gives each outcome. */
    public Map<String, String> sync() {
        if (handlers.isEmpty()) {
            throw new XtimerException("No handler is declared, so nothing was removed.");
        }
        String source = "handlers:" + endpoint;
        var gone = new TreeSet<String>();
        client.timers(Map.of("source", source)).forEach(timer -> gone.add(timer.name()));
        var put = new ArrayList<Map<String, Object>>();
        handlers.forEach((name, handler) -> {
            Schedule schedule = handler.declaration().schedule();
            if (schedule == null) {
                return;
            }
            String owner = gone.remove(name) ? source : owner(name).orElse(source);
            if (!owner.equals(source)) {
                throw new XtimerException("The timer " + name + " belongs to " + owner + ". Nothing was changed.");
            }
            var timer = handler.fields(Map.of());
            // One that has run its course is kept, or a later deployment would start it anew.
            timer.putAll(Map.of("name", name, "schedule", schedule, "source", source, "keep_finished", true));
            put.add(timer);
        });
        var outcomes = client.batch(put, gone);
        gone.forEach(name -> outcomes.put(name, "removed"));
        return outcomes;
    }

    private Optional<String> owner(String name) {
        try {
            return Optional.of(Objects.toString(client.get(name).source(), "no source"));
        } catch (XtimerException.NotFound missing) {
            return Optional.empty();
        }
    }

    /** Serves one request, given its raw body. */
    public Answer answer(InputStream request, Map<String, List<String>> headers) throws IOException {
        if (secret.isEmpty()) {
            return new Answer(401, "This service has no signing secret.");
        }
        byte[] body = request.readNBytes(LARGEST_BODY);
        try {
            Call call = Call.verify(body, headers, secret);
            JsonNode asked = Json.MAPPER.readTree(body);
            JsonNode args = asked.has("args") ? asked.get("args") : Json.MAPPER.createObjectNode();
            if (!asked.path("handler").isTextual() || !args.isObject()) {
                return new Answer(422, "The body is an object with a handler and its args.");
            }
            Handler handler = handlers.get(asked.get("handler").asText());
            if (handler == null) {
                return new Answer(404, "There is no handler " + asked.get("handler").asText() + ".");
            }
            return run(handler.declaration(), handler.declaration().arguments(args, call));
        } catch (XtimerException.InvalidCall error) {
            return new Answer(401, "The signature is missing, wrong or too old.");
        } catch (XtimerException | JsonProcessingException error) {
            return new Answer(422, error.getMessage());
        }
    }

    private static Answer run(Declaration declared, Object[] arguments) {
        try {
            declared.method().invoke(declared.bean(), arguments);
            return new Answer(declared.options().containsKey("complete_within") ? 202 : 204, "");
        } catch (ReflectiveOperationException error) {
            Throwable cause = Objects.requireNonNullElse(error.getCause(), error);
            if (cause instanceof GiveUp) {
                return new Answer(410, Objects.toString(cause.getMessage(), ""));
            }
            LOG.log(Level.ERROR, "The handler " + declared.name() + " failed.", cause);
            // Its message may hold a secret, and xtimer would keep it.
            return new Answer(500, "The handler threw " + cause.getClass().getSimpleName() + ".");
        }
    }
}
