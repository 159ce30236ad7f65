import django
from django.core.management import call_command

import agentkit
from benchmarks.contenders.racing import race


def main() -> None:
    django.setup()
    call_command("migrate", run_syncdb=True, verbosity=0)
    from django.conf import settings
    from django.contrib.auth import get_user_model

    owner, _ = get_user_model().objects.get_or_create(username="owner")
    agent = getattr(settings, "BENCH_AGENT", "plain")
    tenant = getattr(settings, "BENCH_TENANT", "")
    race(lambda script: agentkit.run(agent, script, owner=owner, tenant=tenant).raise_for_status().output_text)


if __name__ == "__main__":
    main()
