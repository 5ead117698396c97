from django.db import migrations


class Migration(migrations.Migration):
    """Changes no table. By it `migrate` knows that the data is no longer an earlier release's."""

    dependencies = [("timers", "0002_since_1_0")]
