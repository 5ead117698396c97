package shop;

import com.fasterxml.jackson.annotation.JsonProperty;
import java.time.LocalDate;
import java.time.ZoneId;
import java.util.Map;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.stereotype.Service;
import xtimer.client.Call;
import xtimer.client.Handlers;
import xtimer.client.Schedule;
import xtimer.spring.TimerHandler;

/** A class around the methods that the manual prints without one. */
@Service
public class Recipes {
    interface Mail {
        void remind(long user, String key);
    }

    final Mail mail = (user, key) -> { };

    @Autowired Handlers timers;

    // the manual's methods
}
