import com.zaxxer.hikari.HikariDataSource;
import java.io.IOException;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.sql.Connection;
import java.sql.SQLException;
import java.util.Base64;
import java.util.Date;
import java.util.HashSet;
import java.util.Properties;
import java.util.Set;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.quartz.*;
import org.quartz.impl.StdSchedulerFactory;
import org.quartz.impl.matchers.GroupMatcher;
import org.quartz.utils.ConnectionProvider;

/** One node of a Quartz cluster. Arguments: NAME JDBC_URL USER PASSWORD RECEIVER TRIGGERS GAP_SECONDS. */
public class QuartzNode {
    static final int THREADS = 50;
    static final int WARM_UP_CALLS = 500;
    static final int WARM_UP_TRIGGERS = 200;
    static final HikariDataSource POOL = new HikariDataSource();
    static String receiver;

    public static class Connections implements ConnectionProvider {
        public Connection getConnection() throws SQLException { return POOL.getConnection(); }
        public void initialize() {}
        public void shutdown() {}
    }

    /** All triggers share one job and carry no data, which is the least that Quartz can store. */
    public static class Post implements Job {
        public void execute(JobExecutionContext context) throws JobExecutionException {
            TriggerKey key = context.getTrigger().getKey();
            try {
                post(key.getGroup(), Integer.parseInt(key.getName()), context.getTrigger().getStartTime());
            } catch (IOException | GeneralSecurityException error) {
                throw new JobExecutionException(error);
            }
        }
    }

    static void post(String path, int number, Date due) throws IOException, GeneralSecurityException {
        String id = String.format("%032x", number), body = "{\"order\":" + number + "}";
        long timestamp = System.currentTimeMillis() / 1000;
        Mac mac = Mac.getInstance("HmacSHA256");
        mac.init(new SecretKeySpec(new byte[33], "HmacSHA256"));
        byte[] digest = mac.doFinal((id + "." + timestamp + "." + body).getBytes(StandardCharsets.UTF_8));
        HttpURLConnection http =
            (HttpURLConnection) URI.create(receiver + "/" + path).toURL().openConnection(Proxy.NO_PROXY);
        http.setRequestProperty("Content-Type", "application/json");
        http.setRequestProperty("webhook-id", id);
        http.setRequestProperty("webhook-timestamp", Long.toString(timestamp));
        http.setRequestProperty("webhook-signature", "v1," + Base64.getEncoder().encodeToString(digest));
        http.setRequestProperty("xtimer-timer", "burst-" + number);
        http.setRequestProperty("xtimer-scheduled-for", due.toInstant().toString());
        http.setRequestProperty("xtimer-attempt", "1");
        http.setDoOutput(true);
        try (OutputStream out = http.getOutputStream()) {
            out.write(body.getBytes(StandardCharsets.UTF_8));
        }
        http.getInputStream().close();
    }

    static Scheduler scheduler(String name) throws SchedulerException {
        String[][] settings = {
            {"scheduler.instanceId", name},
            {"scheduler.batchTriggerAcquisitionMaxCount", "" + THREADS},
            {"scheduler.idleWaitTime", "1000"},  // how soon a node sees triggers that another one stored
            {"threadPool.threadCount", "" + THREADS},
            {"jobStore.class", "org.quartz.impl.jdbcjobstore.JobStoreTX"},
            {"jobStore.isClustered", "true"},
            {"jobStore.acquireTriggersWithinLock", "true"},  // batches require it
            {"jobStore.misfireThreshold", "600000"},  // a late trigger stays on the fast path
            {"jobStore.dataSource", "pool"},
            {"dataSource.pool.connectionProvider.class", Connections.class.getName()},
        };
        Properties properties = new Properties();
        for (String[] setting : settings) properties.setProperty("org.quartz." + setting[0], setting[1]);
        return new StdSchedulerFactory(properties).getScheduler();
    }

    static void store(Scheduler scheduler, String path, int count, long start, double gap) throws Exception {
        Set<Trigger> triggers = new HashSet<>();
        for (int number = 0; number < count; number++) {
            Date due = new Date(start + Math.round(number * gap * 1000));
            triggers.add(TriggerBuilder.newTrigger().withIdentity("" + number, path).startAt(due).build());
        }
        // Recovery gives it xtimer's promise: a call that a crash cut off is made again.
        JobDetail job = JobBuilder.newJob(Post.class).withIdentity(path).storeDurably().requestRecovery().build();
        scheduler.scheduleJob(job, triggers, false);
    }

    public static void main(String[] args) throws Exception {
        System.setProperty("http.maxConnections", "" + THREADS);
        System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
        POOL.setJdbcUrl(args[1]);
        POOL.setUsername(args[2]);
        POOL.setPassword(args[3]);
        POOL.setMaximumPoolSize(10);
        POOL.setAutoCommit(false);
        POOL.setTransactionIsolation("TRANSACTION_READ_COMMITTED");
        receiver = args[4];
        for (int number = 0; number < WARM_UP_CALLS; number++) post("warm", number, new Date());
        Scheduler scheduler = scheduler(args[0]);
        scheduler.start();
        int count = Integer.parseInt(args[5]);
        if (count > 0) {
            long began = System.currentTimeMillis();
            store(scheduler, "warm", WARM_UP_TRIGGERS, began, 0);
            long storing = (System.currentTimeMillis() - began) * count / WARM_UP_TRIGGERS;
            while (!scheduler.getTriggerKeys(GroupMatcher.anyGroup()).isEmpty()) Thread.sleep(100);
            long start = System.currentTimeMillis() + storing + 2000;
            store(scheduler, "fast", count, start, Double.parseDouble(args[6]));
            if (System.currentTimeMillis() > start) {
                System.err.println("The triggers fell due before they were all stored.");
                System.exit(1);
            }
        }
        System.out.println("ready");
    }
}
