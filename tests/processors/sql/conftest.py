import pytest

from flowkit import Connection
from flowkit.connections.sql import engine_for, transaction


class Database:
    def __init__(self, url):
        self.url = url
        self.engine = engine_for(Connection(uri=url))

    def __call__(self, *statements):
        """The rows of the last one."""
        with transaction(self.engine) as database:
            for statement in statements:
                result = database.exec_driver_sql(statement)
            return list(map(tuple, result)) if result.returns_rows else None


@pytest.fixture
def db(database_url):
    database = Database(database_url)
    yield database
    database.engine.dispose()


@pytest.fixture
def pg(postgresql):
    database = Database(postgresql.new_database())
    yield database
    database.engine.dispose()


@pytest.fixture(params=[pytest.param(driver, marks=pytest.mark.servers) for driver in ("pymysql", "mysqldb")])
def my(request, mariadb):
    database = Database(mariadb.new_database(request.param))
    yield database
    database.engine.dispose()
