import pytest

from tests.timing.support import NOW, in_chinese, load, upcoming
from timers.timing import TimingError, clean_schedule


@pytest.mark.parametrize(
    ("cron", "dialect", "days"),
    [  # 1 January 2027 is a Friday
        ("0 9 * * 1", "unix", "01-04 01-11"),
        ("0 0 9 ? * 1", "seconds", "01-04 01-11"),
        ("0 0 9 ? * 1", "quartz", "01-03 01-10"),
        ("cron(0 9 ? * 1 *)", "aws", "01-03 01-10"),
        ("0 9 * * SAT-SUN", "unix", "01-02 01-03 01-09"),
        ("0 0 9 * * 7-1", "seconds", "01-03 01-04 01-10"),
        ("0 0 9 ? * SAT-MON", "quartz", "01-02 01-03 01-04 01-09"),
        ("0 0 9 30-2/2 * ?", "quartz", "01-01 01-30 02-01"),
        ("0 0 9 ? * L", "quartz", "01-02 01-09"),
        ("0 9 * * 5L", "unix", "01-29 02-26"),
        ("0 9 * * MON#5", "unix", "03-29 05-31"),
        ("0 9 */2 * SUN", "unix", "01-03 01-17"),
        ("0 9 ? * SUN", "unix", "01-03 01-10"),
        ("0 9 LW * *", "unix", "01-29 02-26 03-31"),
        ("0 0 9 1W 5,8 ?", "quartz", "05-03 08-02"),
        ("0 0 9 31W * ?", "quartz", "01-29 03-31 04-30 05-31 07-30"),
        ("0 0 9 L-29 * ?", "quartz", "01-02 03-02 04-01"),
        ("0 0 9 1 JAN/3 ?", "seconds", "01-01 04-01"),
        ("0 0 9 1 JAN/3 ?", "quartz", "01-01 01-01"),
    ],
)
def test_an_expression_means_what_it_meant_in_its_dialect(cron, dialect, days):
    times = upcoming({"cron": cron, "dialect": dialect}, NOW // 1000, len(days.split()))

    assert " ".join(time[5:10] for time in times) == days


@pytest.mark.parametrize(
    ("cron", "zone", "after", "times"),
    [
        ("0 2 * * *", "America/Los_Angeles", "2025-03-08T12:00Z", "2025-03-09T10:00 2025-03-10T09:00"),
        (
            "30 * * * *",
            "Europe/Helsinki",
            "2017-10-28T23:45Z",
            "2017-10-29T00:30 2017-10-29T01:30 2017-10-29T02:30",
        ),
        ("30 3 * * *", "Europe/Helsinki", "2017-10-28T23:45Z", "2017-10-29T00:30 2017-10-30T01:30"),
        (
            "0,30 2,3 * * *",
            "Europe/Berlin",
            "2027-03-27T12:00Z",
            "2027-03-28T01:00 2027-03-28T01:30 2027-03-29T00:00",
        ),
        ("0/30 2 * * *", "Europe/Berlin", "2027-03-27T12:00Z", "2027-03-28T01:00 2027-03-29T00:00"),
        ("0 0/30 2 * * ?", "Europe/Berlin", "2027-03-27T12:00Z", "2027-03-29T00:00"),
        ("0 0 31,L * *", "UTC", "2024-08-31T01:00Z", "2024-09-30T00:00 2024-10-31T00:00 2024-11-30T00:00"),
        ("0 22 1-7 * 6", "UTC", "2027-01-06T23:00Z", "2027-01-07T22:00 2027-01-09T22:00 2027-01-16T22:00"),
        ("30 0 * * *", "Asia/Shanghai", "2027-01-01T00:00Z", "2027-01-01T16:30"),
        ("0 0 29 2 *", "UTC", "2096-03-01T00:00Z", "2104-02-29T00:00"),
        ("0 0 0 1 1 ? 2199", "UTC", "1970-01-01T00:00Z", "2199-01-01T00:00"),
    ],
)
def test_clock_changes_and_month_ends_neither_lose_nor_double_a_run(cron, zone, after, times):
    assert upcoming({"cron": cron, "timezone": zone}, after, len(times.split())) == times.split()


@pytest.mark.parametrize(
    ("written", "text", "dialect"),
    [
        (" 0\t10  * * mon-Fri\r\n", "0 10 * * MON-FRI", "unix"),
        ("0 0 10 * * ？", "0 0 10 * * ?", "quartz"),
        ("0 0 10 * * *", "0 0 10 * * *", "seconds"),
        ("0 0 10 L,15 * ?", "0 0 10 L,15 * ?", "seconds"),
        ("@DAILY", "@daily", "unix"),
        ("@Every  90S", "@every 90s", "seconds"),
        ("CRON( 0 10 ? * mon * )", "cron(0 10 ? * MON *)", "aws"),
        ("Rate(5 Minutes)", "rate(5 minutes)", "aws"),
    ],
)
def test_an_expression_is_stored_tidied_with_its_dialect(written, text, dialect):
    assert clean_schedule({"cron": written}, NOW) == {"cron": text, "dialect": dialect, "timezone": "UTC"}


@pytest.mark.parametrize(
    ("cron", "readings"),
    [
        ("0 12 * * ? *", '"aws" for "at 12:00, every day"'),
        ("0 0 0 13 * FRI", "Spring needs both"),
        ("0 15 10 ? * 6L", '"quartz" for .*last Friday.*"seconds" for .*last Saturday'),
        ("0 0 9 * * 1 *", "Sunday in Quartz"),
        ("0 0 0 ? * */2", "step in the weekday"),
        ("0 0 0 1 JAN/3 ?", 'in January".*January, April, July and October'),
        ("0 12 * * ?", '"unix"'),
    ],
)
def test_an_ambiguous_expression_is_refused_with_its_readings(cron, readings):
    with pytest.raises(TimingError, match=f"ambiguous.*{readings}"):
        clean_schedule({"cron": cron}, NOW)


@pytest.mark.parametrize(
    ("cron", "dialect", "cause"),
    [
        ("*/90 * * * *", None, "use every"),
        ("0 0/60 * * * ?", "quartz", "1 to 59"),
        ("0 24 * * *", None, "hour field takes 0 to 23"),
        ("0 22-2 * * *", None, "22-23,0-2"),
        ("0 9 15W * *", None, "seconds dialect"),
        ("0 9, * * *", None, "Cannot read"),
        ("* * * *", None, "this has 4"),
        ("0 9 * * *", "quartz", "6 or 7 fields"),
        ("0 0 9 * * *", "quartz", r"must be \?"),
        ("0 0 9 ? * SAT,L", None, "cannot be in a list"),
        ("0 0 9 13 * FRI", "seconds", "Both the day and the weekday"),
        ("0 0 9 * * */2", "seconds", "SUN,MON,WED,FRI in Spring but SUN,TUE,THU,SAT in robfig"),
        ("cron(0 9 1 JAN/3 ? *)", None, "with numbers"),
        ("@reboot", None, "Unknown macro"),
        ("@every 5", None, "unit"),
        ("@every 10ms", None, "1 second or more"),
        ("rate(5 minutes)", "unix", "belongs to the aws dialect"),
        ("rate(30 seconds)", None, "use every"),
        ("at(2027-01-01T00:00:00Z)", None, "without an offset"),
        ("1," * 600, None, "at most 1000"),
        (5, None, "Expected text"),
    ],
)
def test_a_malformed_expression_is_refused_with_the_way_to_write_it(cron, dialect, cause):
    with pytest.raises(TimingError, match=cause) as refusal:
        clean_schedule({"cron": cron, "dialect": dialect}, NOW)

    assert refusal.value.field == "cron"


@pytest.mark.parametrize(
    ("cron", "dialect", "english", "chinese"),
    [
        ("0 14,20 * * *", None, "At 14:00 and 20:00, every day", "每天，14:00和20:00"),
        ("*/5 * * * *", None, "Every 5 minutes", "每5分钟"),
        ("*/25 * * * *", None, "At minute 0, 25 and 50, every hour", "每小时，第0、25和50分"),
        ("* * * * * *", None, "Every second", "每秒"),
        ("*/15 9-17 * * *", None, "Every 15 minutes, during hour 9 to 17", "9至17点，每15分钟"),
        ("0 0 9 ? * 2-6", "quartz", "At 09:00, on Monday to Friday", "周一至周五，09:00"),
        ("0 0 9 ? * 2-6", "seconds", "At 09:00, on Tuesday to Saturday", "周二至周六，09:00"),
        ("0 9 * * 7", None, "At 09:00, on Sunday", "周日，09:00"),
        ("cron(0 9 ? * 1#2 *)", None, "At 09:00, on the second Sunday of the month", "每月第二个周日，09:00"),
        ("0 9 1 * 6", None, "At 09:00, on day 1 of the month and also on Saturday", "每月1日以及周六，09:00"),
        (
            "0 9 */30 * 6",
            None,
            "At 09:00, on day 1 and 31 of the month if it falls on Saturday",
            "每月1和31日且当天为周六，09:00",
        ),
        (
            "0 0 9 L 2 ? 2028",
            None,
            "At 09:00, on the last day of the month, in February, in 2028",
            "2028年，仅限2月，每月最后一天，09:00",
        ),
        ("rate(90 minutes)", None, "Every 1 hour 30 minutes", "每1小时30分钟"),
        ("at(2027-10-01T08:00:00)", None, "Once, at 2027-10-01 08:00:00", "2027-10-01 08:00:00 执行一次"),
    ],
)
def test_the_description_says_what_will_happen(cron, dialect, english, chinese):
    schedule = load({"cron": cron, "dialect": dialect})

    assert (schedule.describe(), in_chinese(schedule.describe())) == (f"{english} (UTC)", f"{chinese}（UTC）")
