from django.db import migrations

import timers.models.reasons


class Migration(migrations.Migration):
    dependencies = [("timers", "0004_roles_by_app")]

    operations = [
        # The column stays as it is.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("auditentry", "detail", timers.models.reasons.Reason(max_length=500))
            ]
        )
    ]
