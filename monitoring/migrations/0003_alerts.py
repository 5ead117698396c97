import json

from django.db import migrations


def take_readings_out_of_the_marker(apps, schema_editor):
    """1.0 kept what it had counted in the marker, as {"MINUTE APP HOST": [three counts]}."""
    database = schema_editor.connection.alias
    marker = apps.get_model("timers", "Marker").objects.using(database).filter(name="alerts")
    noted = json.loads(marker.values_list("value", flat=True).first() or "{}")
    if "look" in noted:  # written by 1.1, which has converted it
        return
    Reading = apps.get_model("monitoring", "Reading")
    readings = []
    for key, (failed, failed_attempts, succeeded) in noted.items():
        minute, app_id, host = key.split(" ", 2)
        counts = {"failed": failed, "failed_attempts": failed_attempts, "succeeded": succeeded}
        readings.append(Reading(minute=int(minute), app_id=int(app_id), host=host, read_at=int(minute), **counts))
    Reading.objects.using(database).all().delete()
    Reading.objects.using(database).bulk_create(readings, batch_size=500)
    apps.get_model("monitoring", "Incident").objects.using(database).update(judge_at=0)
    marker.update(value="")


class Migration(migrations.Migration):
    dependencies = [("monitoring", "0002_since_1_0")]

    operations = [migrations.RunPython(take_readings_out_of_the_marker, migrations.RunPython.noop, atomic=True)]
