import java.net.http.HttpRequest;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Flow;
import org.openapitools.client.ApiClient;
import org.openapitools.client.api.*;
import org.openapitools.client.model.*;

/** Makes requests with the generated client. For each it prints a name, "ok" or the error, and the body sent. */
public class UseGenerated {
    static String sent;

    public static void main(String[] arguments) {
        var client = new ApiClient();
        client.updateBaseUri(System.getenv("XTIMER_URL"));
        client.setRequestInterceptor(request -> {
            sent = bodyOf(request.header("Authorization", "Bearer " + System.getenv("XTIMER_API_KEY")).build());
        });
        var timers = new TimersApi(client);
        var url = "http://127.0.0.1:9/";
        var bare = new HttpTarget().url(url);
        var celery = new CeleryTarget().type(CeleryTarget.TypeEnum.CELERY).broker("b").task("t");

        step("no body", () -> timers.setTimer("a", timer(new Target(bare)).parts(List.of("x", "y")), null));
        step("text", () -> timers.setTimer("订单 1", timer(new Target(new HttpTarget().url(url).body("a=1"))), null));
        step("json null", () -> timers.setTimer("c", timer(new Target(new HttpTarget().url(url).json(null))), null));
        step("labels", () -> timers.patchTimer("a", null, new PatchedTimer().labels(Map.of("k", "v"))));
        step("no parts", () -> timers.patchTimer("c", null, new PatchedTimer().parts(null)));
        step("run", () -> timers.runTimer("a", new Run()));
        step("run with nothing", () -> timers.runTimer("a", null));
        step("run with text", () -> timers.runTimer("a", new Run().body("b")));
        step("bulk", () -> timers.bulk(new Bulk().action(Bulk.ActionEnum.PAUSE).prefix("c")));
        step("batch", () -> timers.batch(new Batch().addDeleteItem("none")));
        step("calendar", () -> new CalendarsApi(client).setCalendar("cn", new Calendar().country("CN")));
        step("endpoint", () -> new EndpointsApi(client).setEndpoint("e", new Endpoint().url(url)));
        step("replay", () -> new ExecutionsApi(client).replayExecutions(new Replay().dryRun(true)));
        step("celery", () -> sent = client.getObjectMapper().writeValueAsString(celery));
        step("read and sent back", () -> timers.setTimer("a", timers.getTimer("a"), null));
    }

    static Timer timer(Target target) {
        return new Timer().schedule(new Schedule().after(new Duration("1h"))).target(target);
    }

    static void step(String name, Callable<?> request) {
        var outcome = "ok";
        try {
            request.call();
        } catch (Exception error) {
            outcome = error.toString();
        }
        System.out.println(name + "\t" + outcome + "\t" + sent);
    }

    static String bodyOf(HttpRequest request) {
        var text = new StringBuilder();
        request.bodyPublisher().ifPresent(body -> body.subscribe(new Flow.Subscriber<ByteBuffer>() {
            public void onSubscribe(Flow.Subscription all) { all.request(Long.MAX_VALUE); }
            public void onNext(ByteBuffer bytes) { text.append(StandardCharsets.UTF_8.decode(bytes)); }
            public void onError(Throwable error) { throw new IllegalStateException(error); }
            public void onComplete() {}
        }));
        return text.toString();
    }
}
