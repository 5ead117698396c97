from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("timers", "0003_since_1_1")]

    operations = [
        migrations.AddField(
            model_name="app", name="timers_at_most", field=models.BigIntegerField(blank=True, null=True)
        ),
    ]
