apiVersion: v2
name: xtimer
description: A self-hosted timer service, for a MySQL and a Redis that you already run
type: application
version: 1.2.0
