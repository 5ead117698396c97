import django.db.models.deletion
import timers.models.fields
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("timers", "0006_deadlines_and_former_targets"),
    ]

    operations = [
        migrations.AddField(
            model_name="openexecution",
            name="released",
            field=models.BooleanField(null=True),
        ),
        migrations.CreateModel(
            name="Hold",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", timers.models.fields.ExactText(max_length=200)),
                ("replaced", models.BigIntegerField(default=0)),
                ("host", timers.models.fields.ExactText(max_length=120, null=True)),
                ("starts_at", timers.models.fields.Instant(null=True)),
                ("ends_at", timers.models.fields.Instant(null=True)),
                ("per_second", models.FloatField(null=True)),
                ("reason", models.CharField(default="", max_length=200)),
                ("next_start_at", models.FloatField(default=0)),
                ("drained_at", timers.models.fields.Instant(null=True)),
                ("step_at", timers.models.fields.Instant(null=True)),
                ("app", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="timers.app")),
            ],
            options={
                "indexes": [models.Index(fields=["step_at"], name="hold_to_step")],
                "constraints": [
                    models.UniqueConstraint(fields=("app", "name", "replaced"), name="hold_name")
                ],
            },
        ),
    ]
