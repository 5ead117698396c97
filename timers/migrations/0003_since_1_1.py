import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models
from django.db.models import Q

import timers.models.fields
import timers.models.reasons
from timers.store.housekeeping import conversion


def give_roles_by_app(apps, schema_editor):
    """Until now a person's group gave their role in all their apps. It may be run again, after a crash."""
    database, app = schema_editor.connection.alias, apps.get_model("timers", "App")
    links, operators = (each.through.objects.using(database) for each in (app.people, app.operators))
    users = apps.get_model(settings.AUTH_USER_MODEL).objects.using(database)
    may_change = users.filter(Q(is_superuser=True) | Q(groups__name="operator"))
    # Without a role they saw nothing, and a link alone would now make them viewers.
    links.exclude(user__in=may_change).exclude(user__in=users.filter(groups__name="viewer")).delete()
    wanted = set(links.filter(user__in=may_change).values_list("app", "user"))
    missing = wanted - set(operators.values_list("app", "user"))
    operators.bulk_create([operators.model(app_id=app_id, user_id=user) for app_id, user in missing], 500)


class Migration(migrations.Migration):

    dependencies = [
        ('timers', '0002_since_1_0'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RenameField(
            model_name='timer',
            old_name='schedule_revision',
            new_name='series',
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
        migrations.AlterField('apikey', 'prefix', timers.models.fields.AsciiText(max_length=16)),
        migrations.AlterField('node', 'stuck', timers.models.fields.AsciiText(db_default='', max_length=100)),
        migrations.RemoveField('node', 'generation'),
        migrations.RunSQL([("DELETE FROM timers_lease WHERE name LIKE %s OR name = 'beat'", ['shard-%'])]),
        migrations.AddField('app', 'timers_at_most', models.BigIntegerField(blank=True, null=True)),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField('timer', 'target', timers.models.fields.AbbreviatedJson()),
                migrations.AlterField('timer', 'retry', timers.models.fields.AbbreviatedJson()),
                migrations.DeleteModel('attempt'),
                migrations.DeleteModel('execution'),
            ],
        ),
        migrations.RunPython(lambda *_: conversion.set_aside(), atomic=False),
        migrations.AlterField(
            model_name='timer',
            name='phase',
            field=timers.models.fields.AsciiText(choices=[('scheduled', 'Scheduled'), ('finished', 'Finished'), ('deleted', 'Deleted')], max_length=10),
        ),
        migrations.CreateModel(
            name='Attempt',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('execution_id', timers.models.fields.AsciiText(max_length=32)),
                ('number', models.IntegerField()),
                ('started_at', timers.models.fields.Instant()),
                ('lateness_ms', models.BigIntegerField()),
                ('duration_ms', models.BigIntegerField(null=True)),
                ('status_code', models.SmallIntegerField(null=True)),
                ('error', timers.models.reasons.Reason(max_length=2000)),
                ('response', models.CharField(max_length=1024)),
                ('worker', timers.models.fields.AsciiText(max_length=56)),
                ('revision', models.IntegerField(null=True)),
                ('may_have_acted', models.BooleanField(db_default=True)),
                ('reported_ok', models.BooleanField(null=True)),
                ('wait_ended_at', timers.models.fields.Instant(null=True)),
                ('tried', timers.models.reasons.TriedList(null=True)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('execution_id', 'number'), name='attempt_number')],
            },
        ),
        migrations.CreateModel(
            name='OpenExecution',
            fields=[
                ('id', timers.models.fields.AsciiText(max_length=32, primary_key=True, serialize=False)),
                ('origin', timers.models.fields.Word(choices=[('schedule', 'Schedule'), ('run', 'Run'), ('backfill', 'Backfill'), ('follow_up', 'Follow Up')], max_length=10)),
                ('resent', timers.models.fields.Tiny(choices=[(0, 'No'), (1, 'Retry'), (2, 'Replay')], null=True)),
                ('turn', models.IntegerField(db_default=0)),
                ('part_index', models.SmallIntegerField(null=True)),
                ('part_count', models.SmallIntegerField(null=True)),
                ('part', models.CharField(max_length=200, null=True)),
                ('extras', timers.models.fields.JsonText(null=True)),
                ('reason', timers.models.reasons.Reason(max_length=2000, null=True)),
                ('version', models.BigIntegerField()),
                ('due_at', timers.models.fields.Instant()),
                ('attempt_count', models.IntegerField(db_default=0)),
                ('started_at', timers.models.fields.Instant(db_default=0)),
                ('followed', timers.models.fields.Tiny(null=True)),
                ('left_out', models.BooleanField(null=True)),
                ('missed_deadline', models.BooleanField(null=True)),
                ('state', timers.models.fields.Word(choices=[('pending', 'Pending'), ('running', 'Running'), ('waiting', 'Waiting')], max_length=10)),
                ('shard', timers.models.fields.Tiny()),
                ('lane', timers.models.fields.ExactText(max_length=142)),
                ('depends_on_others', models.BooleanField(db_default=False)),
                ('paused', models.BooleanField(db_default=False)),
                ('ready_at', timers.models.fields.Instant()),
                ('wake_at', timers.models.fields.Instant()),
                ('announce_at', timers.models.fields.Instant(null=True)),
                ('heard_at', timers.models.fields.Instant(null=True)),
                ('report_within', models.BigIntegerField(null=True)),
                ('held', models.BooleanField(db_default=False)),
                ('failures', models.IntegerField(null=True)),
                ('lost', models.BooleanField(null=True)),
                ('losses', timers.models.fields.Tiny(null=True)),
                ('stop_reason', timers.models.reasons.Reason(max_length=100, null=True)),
                ('claim', models.BigIntegerField(db_default=0)),
                ('worker', timers.models.fields.FixedText(db_default='', max_length=56)),
                ('released', models.BooleanField(null=True)),
                ('claimed_revision', models.IntegerField(null=True)),
                ('app', timers.models.fields.ShortLink(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='timers.app')),
                ('timer', timers.models.fields.Link(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='timers.timer')),
            ],
            options={
                'db_table': 'timers_execution',
            },
        ),
        migrations.CreateModel(
            name='PastExecution',
            fields=[
                ('id', timers.models.fields.AsciiText(max_length=32, primary_key=True, serialize=False)),
                ('origin', timers.models.fields.Word(choices=[('schedule', 'Schedule'), ('run', 'Run'), ('backfill', 'Backfill'), ('follow_up', 'Follow Up')], max_length=10)),
                ('resent', timers.models.fields.Tiny(choices=[(0, 'No'), (1, 'Retry'), (2, 'Replay')], null=True)),
                ('turn', models.IntegerField(db_default=0)),
                ('part_index', models.SmallIntegerField(null=True)),
                ('part_count', models.SmallIntegerField(null=True)),
                ('part', models.CharField(max_length=200, null=True)),
                ('extras', timers.models.fields.JsonText(null=True)),
                ('reason', timers.models.reasons.Reason(max_length=2000, null=True)),
                ('version', models.BigIntegerField()),
                ('due_at', timers.models.fields.Instant()),
                ('attempt_count', models.IntegerField(db_default=0)),
                ('started_at', timers.models.fields.Instant(db_default=0)),
                ('followed', timers.models.fields.Tiny(null=True)),
                ('left_out', models.BooleanField(null=True)),
                ('missed_deadline', models.BooleanField(null=True)),
                ('state', timers.models.fields.Word(choices=[('succeeded', 'Succeeded'), ('failed', 'Failed'), ('skipped', 'Skipped'), ('cancelled', 'Cancelled')], max_length=10)),
                ('host', timers.models.fields.ExactText(max_length=120)),
                ('finished_at', timers.models.fields.Instant()),
                ('dismissal', timers.models.fields.Tiny(choices=[(0, 'None'), (1, 'Resolved'), (2, 'Replay Cancelled'), (3, 'Pause')], null=True)),
                ('worker', timers.models.fields.AsciiText(max_length=56, null=True)),
                ('lateness_ms', models.BigIntegerField(null=True)),
                ('duration_ms', models.IntegerField(null=True)),
                ('status_code', models.SmallIntegerField(null=True)),
                ('response', models.CharField(max_length=1024, null=True)),
                ('revision', models.IntegerField(null=True)),
                ('app', timers.models.fields.ShortLink(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='timers.app')),
                ('timer', timers.models.fields.Link(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='timers.timer')),
            ],
            options={
                'db_table': 'timers_history',
            },
        ),
        migrations.RunPython(lambda *_: conversion.begin(), atomic=False),
        migrations.AddIndex('openexecution', models.Index(fields=['state', 'lane', 'wake_at', 'id'], name='execution_by_state')),
        migrations.AddIndex('openexecution', models.Index(fields=['timer', 'id'], name='execution_of_timer')),
        migrations.AddIndex('openexecution', models.Index(fields=['app', 'id'], name='execution_of_app')),
        migrations.AddIndex('openexecution', models.Index(fields=['announce_at'], name='execution_to_announce')),
        migrations.AddIndex('pastexecution', models.Index(fields=['state', 'id'], name='history_by_state')),
        migrations.AddIndex('pastexecution', models.Index(fields=['timer', 'id'], name='history_of_timer')),
        migrations.AddIndex('pastexecution', models.Index(fields=['app', 'id'], name='history_of_app')),
        migrations.AddField(
            model_name='app',
            name='operators',
            field=models.ManyToManyField(blank=True, related_name='operated_apps', to=settings.AUTH_USER_MODEL),
        ),
        migrations.CreateModel(
            name='Identity',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('digest', timers.models.fields.AsciiText(max_length=64, unique=True)),
                ('user', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField(
                    model_name='auditentry',
                    name='detail',
                    field=timers.models.reasons.Reason(max_length=500),
                ),
            ],
        ),
        migrations.CreateModel(
            name='Deadline',
            fields=[
                ('id', timers.models.fields.AsciiText(max_length=29, primary_key=True, serialize=False)),
                ('at', timers.models.fields.Instant()),
                ('parts', models.SmallIntegerField()),
                ('is_lost', models.BooleanField(db_default=False)),
            ],
        ),
        migrations.CreateModel(
            name='FollowUpRun',
            fields=[
                ('run', timers.models.fields.AsciiText(max_length=29, primary_key=True, serialize=False)),
                ('execution_id', timers.models.fields.AsciiText(max_length=32)),
            ],
        ),
        migrations.CreateModel(
            name='FormerEndpoint',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', timers.models.fields.ExactText(max_length=200)),
                ('replaced_at', timers.models.fields.Instant()),
                ('masked', timers.models.fields.JsonText(null=True)),
            ],
        ),
        migrations.CreateModel(
            name='FormerTarget',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('until_revision', models.IntegerField()),
                ('replaced_at', timers.models.fields.Instant()),
                ('target', timers.models.fields.AbbreviatedJson()),
            ],
        ),
        migrations.CreateModel(
            name='Miss',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('noted_at', timers.models.fields.Instant()),
                ('count', models.IntegerField()),
                ('timer', timers.models.fields.ExactText(max_length=200)),
                ('due', timers.models.fields.Instant()),
                ('state', timers.models.fields.AsciiText(max_length=10)),
                ('reason', models.TextField()),
            ],
        ),
        migrations.RemoveIndex(
            model_name='timer',
            name='timer_unplannable',
        ),
        migrations.AddField(
            model_name='tally',
            name='missed_deadlines',
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name='timer',
            name='repeats',
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name='timer',
            name='succeed_within',
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddIndex(
            model_name='timer',
            index=models.Index(fields=['plan_error', 'repeats'], name='timer_unplannable'),
        ),
        migrations.AddField(
            model_name='deadline',
            name='app',
            field=timers.models.fields.Link(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='timers.app'),
        ),
        migrations.AddIndex(
            model_name='followuprun',
            index=models.Index(fields=['execution_id'], name='follow_up_run_by_cause'),
        ),
        migrations.AddField(
            model_name='formerendpoint',
            name='app',
            field=timers.models.fields.Link(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='timers.app'),
        ),
        migrations.AddField(
            model_name='formertarget',
            name='app',
            field=timers.models.fields.Link(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='timers.app'),
        ),
        migrations.AddField(
            model_name='formertarget',
            name='timer',
            field=timers.models.fields.Link(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='timers.timer'),
        ),
        migrations.AddField(
            model_name='miss',
            name='app',
            field=timers.models.fields.Link(db_constraint=False, db_index=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='+', to='timers.app'),
        ),
        migrations.AddIndex(
            model_name='deadline',
            index=models.Index(fields=['at'], name='deadline_by_time'),
        ),
        migrations.AddIndex(
            model_name='deadline',
            index=models.Index(fields=['app', 'at'], name='deadline_of_app'),
        ),
        migrations.AddIndex(
            model_name='formerendpoint',
            index=models.Index(fields=['app', 'name', 'replaced_at'], name='former_endpoint_by_name'),
        ),
        migrations.AddIndex(
            model_name='formertarget',
            index=models.Index(fields=['timer', 'until_revision'], name='former_target_of_timer'),
        ),
        migrations.CreateModel(
            name='Hold',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', timers.models.fields.ExactText(max_length=200)),
                ('replaced', models.BigIntegerField(default=0)),
                ('host', timers.models.fields.ExactText(max_length=120, null=True)),
                ('starts_at', timers.models.fields.Instant(null=True)),
                ('ends_at', timers.models.fields.Instant(null=True)),
                ('per_second', models.FloatField(null=True)),
                ('reason', models.CharField(default='', max_length=200)),
                ('was_ended', models.BooleanField(default=False)),
                ('next_start_at', models.FloatField(default=0)),
                ('drained_at', timers.models.fields.Instant(null=True)),
                ('step_at', timers.models.fields.Instant(null=True)),
                ('app', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to='timers.app')),
            ],
            options={
                'indexes': [models.Index(fields=['step_at'], name='hold_to_step')],
                'constraints': [models.UniqueConstraint(fields=('app', 'name', 'replaced'), name='hold_name')],
            },
        ),
        migrations.RunPython(give_roles_by_app, migrations.RunPython.noop),
        # Earlier releases kept no former endpoints, so what was sent before the last change is unknown.
        migrations.RunSQL(
            "INSERT INTO timers_formerendpoint (app_id, name, replaced_at) SELECT e.app_id, e.name, MAX(a.at) "
            "FROM timers_endpoint e JOIN timers_auditentry a ON a.subject = e.name AND a.app_id = e.app_id "
            "WHERE a.action = 'endpoint.set' GROUP BY e.app_id, e.name"
        ),
        migrations.RunSQL(
            """UPDATE timers_timer SET repeats = TRUE """
            """WHERE INSTR(schedule, '"at":') = 0 AND INSTR(schedule, '"manual":') = 0"""
        ),
    ]
