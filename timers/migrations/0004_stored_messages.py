from django.db import migrations

import timers.models.reasons


class Migration(migrations.Migration):

    dependencies = [
        ('timers', '0003_since_1_1'),
    ]

    operations = [
        migrations.AlterField('attempt', 'error', timers.models.reasons.Reason(max_length=2000)),
        migrations.AlterField('execution', 'reason', timers.models.reasons.Reason(db_default='', max_length=2000)),
        # These columns stay as they are, and SQLite would copy the table for each.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField('attempt', 'tried', timers.models.reasons.TriedList(null=True)),
                migrations.AlterField('execution', 'stop_reason', timers.models.reasons.Reason(db_default='', max_length=100)),
            ]
        ),
    ]
