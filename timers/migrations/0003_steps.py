from django.db import migrations

import timers.models.fields


class Migration(migrations.Migration):

    dependencies = [
        ('timers', '0003_since_1_1'),
    ]

    operations = [
        migrations.AlterField(
            model_name='node',
            name='stuck',
            field=timers.models.fields.AsciiText(db_default='', max_length=100),
        ),
    ]
