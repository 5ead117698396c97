from django.conf import settings
from django.db import migrations, models
from django.db.models import Q

import timers.models.fields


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
        ('timers', '0003_since_1_1'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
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
                ('user', models.OneToOneField(on_delete=models.CASCADE, to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.RunPython(give_roles_by_app, migrations.RunPython.noop),
    ]
