package shop;

import com.fasterxml.jackson.annotation.JsonProperty;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.math.BigDecimal;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneId;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;
import xtimer.client.Call;
import xtimer.client.Client;
import xtimer.client.GiveUp;
import xtimer.client.Handlers;
import xtimer.client.Schedule;
import xtimer.client.XtimerException;
import xtimer.spring.TimerHandler;

/** What the suite asks of each language's service, beside the manual's shop. Spring puts a proxy around it. */
@SpringBootApplication
@RestController
public class Probe {
    record Values(UUID id, BigDecimal amount, Instant at, long count, String text) {}

    static final Instant AT = Instant.parse("2030-01-02T03:04:05.678Z");

    @Autowired Shop shop;
    @Autowired Recipes recipes;
    @Autowired Handlers timers;
    @Autowired Client client;

    public static void main(String[] args) {
        SpringApplication.run(Probe.class, args);
    }

    @TimerHandler("echo")
    void echo(UUID id, BigDecimal amount, Instant at, long count, String text, Call call) {
        var part = call.part();
        var seen = Stream.of(id, amount, at.toEpochMilli(), count, text, call.timer(), call.attempt(),
                part.index(), part.count(), part.name()).map(String::valueOf).collect(Collectors.joining("|"));
        System.out.println(call.id() + " " + call.scheduledFor().getEpochSecond() + " " + seen);
    }

    @TimerHandler("fail")
    void fail(@JsonProperty("for_good") boolean forGood) {
        throw forGood ? new GiveUp("没有用") : new IllegalStateException("password");
    }

    @TimerHandler(value = "export", completeWithin = "${export.limit:1m}")
    void export(Call call) {
        new Thread(() -> {
            client.heartbeat(call, "half");
            client.complete(call, true, "exported");
        }).start();
    }

    String act(String action, String key, String at) throws Exception {
        switch (action) {
            case "place" -> shop.place(UUID.fromString(key));
            case "pay" -> {
                return shop.pay(UUID.fromString(key)).name().toLowerCase();
            }
            case "remind" -> recipes.setReminder(Long.parseLong(key), ZoneId.of(at));
            case "bill" -> timers.remote("spring", "chase").key(key).set(
                    recipes.series(LocalDate.of(2130, 1, 2), ZoneId.of(at)), Map.of());
            case "echo" -> timers.remote(at, "echo", Map.of("parts", List.of("东 +"))).key(key).after(
                    Duration.ZERO, new Values(new UUID(0, 1), new BigDecimal("0.10"), AT, (1L << 53) + 1, "订单"));
            case "export" -> timers.handler("export").key(key).after(Duration.ZERO, Map.of());
            case "misfit" -> timers.handler("cancel_order").key(key).at(AT, Map.of("order_id", "no UUID"));
            case "sign" -> {
                var headers = new HashMap<String, String>();
                new Call("a", "订单 +", AT, 2, null).sign("{}", key).forEach((name, all) -> headers.put(name, all.get(0)));
                return new ObjectMapper().writeValueAsString(headers);
            }
            case "get" -> other(at).get(key);
            case "set" -> other(at).set(key, Schedule.after(Duration.ofSeconds(1)), Map.of());
            case "delete" -> {
                return other(at).delete(key).name().toLowerCase();
            }
            default -> { }
        }
        return "done";
    }

    static Client other(String url) {
        return new Client(url, "key", Duration.ofSeconds(3), 2);
    }

    @GetMapping("/probe")
    String ask(String action, String key, String at) throws Exception {
        try {
            return act(action, key, at);
        } catch (XtimerException.Unreachable error) {
            return "unreachable";
        } catch (XtimerException.NotFound error) {
            return "not_found";
        } catch (XtimerException.Refused error) {
            return "refused " + error.status();
        } catch (XtimerException error) {
            return "mistake";
        }
    }
}
