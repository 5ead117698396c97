from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("timers", "0002_since_1_0")]

    operations = [migrations.AddField("timer", "zone_given", models.BooleanField(null=True))]
