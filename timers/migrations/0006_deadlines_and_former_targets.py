import django.db.models.deletion
import timers.models.fields
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('timers', '0005_audit_details'),
    ]

    operations = [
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
        migrations.AlterField(
            model_name='pastexecution',
            name='dismissal',
            field=timers.models.fields.Tiny(choices=[(0, 'None'), (1, 'Resolved'), (2, 'Replay Cancelled'), (3, 'Pause')], null=True),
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
