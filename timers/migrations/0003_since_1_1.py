from django.db import migrations, models
from django.db.models import F, Q

import timers.models.fields
import timers.models.reasons

NOT_SENT = ("Not called: ", "Not tried: ", "Could not connect to ", "The name of ", "The certificate of ", "The TLS handshake ")


def convert(apps, schema_editor):
    """Earlier releases said these things only in words. It may be run again, after a crash."""
    database = schema_editor.connection.alias
    executions = apps.get_model("timers", "Execution").objects.using(database)
    executions.filter(state="cancelled", reason__startswith="Resolved by hand").update(dismissal=1)
    taken_back = executions.filter(state="failed", replayed=True, reason__startswith="Its replay was cancelled by hand.")
    taken_back.update(dismissal=2)

    # When a long job was last heard of is not known, so it gets the most time that it can have had.
    executions.filter(state="waiting").update(
        heard_at=F("started_at"), report_within=F("wake_at") - F("started_at"), announce_at=F("wake_at")
    )
    waiting = set(executions.filter(state="waiting").values_list("timer", flat=True))
    for timer_id in waiting:
        target = apps.get_model("timers", "Timer").objects.using(database).values_list("target", flat=True).get(pk=timer_id)
        if isinstance(seconds := target.get("complete_within"), int | float):
            longer = executions.filter(timer=timer_id, finished_at=None, report_within__gt=seconds * 1000)
            longer.update(report_within=round(seconds * 1000))
    apps.get_model("timers", "Wakeup").objects.using(database).filter(state="waiting").delete()

    # So that nothing depends on the old messages in Redis, and what 1.0 planned gets the wakeups that it lacks.
    executions.filter(state="pending", held=False, paused=False, announce_at=None).update(announce_at=F("wake_at"))

    harmless = Q(status_code__gte=300) & ~Q(status_code__in=[502, 504])
    for words in NOT_SENT:
        harmless |= Q(error__startswith=words)
    attempts = apps.get_model("timers", "Attempt").objects.using(database).filter(harmless, tried=None)
    ids = list(executions.filter(state__in=["pending", "running", "failed"], attempt_count__gt=0).values_list("pk", flat=True))
    for start in range(0, len(ids), 500):
        attempts.filter(execution__in=ids[start : start + 500]).update(may_have_acted=False)


class Migration(migrations.Migration):

    dependencies = [
        ('timers', '0002_since_1_0'),
    ]

    operations = [
        migrations.RenameField(
            model_name='timer',
            old_name='schedule_revision',
            new_name='series',
        ),
        migrations.AddField(
            model_name='attempt',
            name='may_have_acted',
            field=models.BooleanField(db_default=True),
        ),
        migrations.AddField(
            model_name='execution',
            name='dismissal',
            field=models.SmallIntegerField(choices=[(0, 'None'), (1, 'Resolved'), (2, 'Replay Cancelled')], db_default=0),
        ),
        migrations.AddField(
            model_name='execution',
            name='heard_at',
            field=timers.models.fields.Instant(null=True),
        ),
        migrations.AddField(
            model_name='execution',
            name='report_within',
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name='timer',
            name='tracestate',
            field=timers.models.fields.AsciiText(max_length=512, null=True),
        ),
        migrations.AddField(
            model_name='timer',
            name='zone_given',
            field=models.BooleanField(null=True),
        ),
        migrations.AddField('timer', 'keep_finished', models.BooleanField(db_default=False, default=False)),
        migrations.AddField('execution', 'left_out', models.BooleanField(db_default=False)),
        migrations.CreateModel(
            name='Uptime',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('node', timers.models.fields.ExactText(max_length=56)),
                ('since', timers.models.fields.Instant()),
                ('until', timers.models.fields.Instant()),
            ],
            options={
                'indexes': [models.Index(fields=['until'], name='uptime_by_end')],
            },
        ),
        migrations.AlterField('attempt', 'error', timers.models.reasons.Reason(max_length=2000)),
        migrations.AlterField('execution', 'reason', timers.models.reasons.Reason(db_default='', max_length=2000)),
        # These columns stay as they are, and SQLite would copy the table for each.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField('attempt', 'tried', timers.models.reasons.TriedList(null=True)),
                migrations.AlterField('execution', 'stop_reason', timers.models.reasons.Reason(db_default='', max_length=100)),
            ]
        ),
        migrations.AlterField('apikey', 'prefix', timers.models.fields.AsciiText(max_length=16)),
        migrations.AlterField('execution', 'depends_on_others', models.BooleanField(db_default=False)),
        migrations.AlterField('node', 'stuck', timers.models.fields.AsciiText(db_default='', max_length=100)),
        migrations.RemoveField('node', 'generation'),
        migrations.RunPython(convert),
    ]
