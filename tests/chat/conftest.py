import pytest


@pytest.fixture
def quick(world):
    """A world with the stand-in agent, which echoes its prompt, and twenty more users.

    Each chat takes only five messages in five seconds, so cases are spread over `quick.users`.
    """
    world.use_stand_in()
    world.users = [world.tg.add_user(number) for number in range(101, 121)]
    world.config["telegram"]["allowed_users"] += world.users
    return world
